"""The cosine between the TF-IDF vectors of two texts' letter trigrams, which survives typos and endings."""

from clicklift.signals._lexical import Lexical
from clicklift.text.tokens import trigrams


class Trigram(Lexical):
    name = "trigram"
    tokenize = staticmethod(trigrams)


SIGNAL = Trigram
