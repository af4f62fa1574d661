"""The cosine between the TF-IDF vectors of two texts' words."""

from clicklift.signals._lexical import Lexical
from clicklift.text.tokens import words


class Tfidf(Lexical):
    name = "tfidf"
    tokenize = staticmethod(words)


SIGNAL = Tfidf
