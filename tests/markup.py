"""Reads a page as a browser's parser would, for tests of reports."""

from collections import Counter
from html.parser import HTMLParser

HOSTILE = '"></script><img src=x.png>![a](y.png)<a href=z>&lt;'


class Page(HTMLParser):
    """A page's visible `text`, the count of its `tags`, and the `addresses` that they load or link to."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self._words = Counter(), [], []
        self.feed(html)
        self.text = " ".join(self._words)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.addresses += [value for name, value in attrs if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self._words += data.split()
