"""The BM25 score of an ad's text for the words of a context's."""

from pydantic import Field

from clicklift.signals._lexical import Lexical, LexicalSettings
from clicklift.text.sparse import Sparse
from clicklift.text.tokens import words
from clicklift.text.vocabulary import Vocabulary


class Bm25Settings(LexicalSettings):
    k1: float = Field(1.2, ge=0)  # how slowly a repeated word stops counting
    b: float = Field(0.75, ge=0, le=1)  # how much a long text is held back


class Bm25(Lexical):
    name = "bm25"
    tokenize = staticmethod(words)
    settings_type = Bm25Settings

    def weigh_context(self, vocabulary: Vocabulary, counts: Sparse) -> Sparse:
        return counts

    def weigh_ad(self, vocabulary: Vocabulary, counts: Sparse) -> Sparse:
        return vocabulary.bm25(counts, self.settings.k1, self.settings.b)


SIGNAL = Bm25
