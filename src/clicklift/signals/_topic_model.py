"""LSA, PLSA and LDA: fitted by scikit-learn, and applied to new texts from the saved topics alone."""

import warnings
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from clicklift.arrays import Arrays, Doubles, Floats, Ints, kernel
from clicklift.data.ads import newest_ads
from clicklift.data.log import Log
from clicklift.errors import InputError
from clicklift.settings import Settings
from clicklift.signals._ads import newest_distinct, newest_within
from clicklift.signals._dense import weighted_sums
from clicklift.text.sparse import Sparse, batches, count, vectorize
from clicklift.text.tokens import join_texts, words
from clicklift.text.vocabulary import Vocabulary

Method = Literal["lsa", "plsa", "lda"]

_INFERENCE_STEPS = 20
_TEXT_BYTES = 100_000_000  # for each side


class TopicSettings(Settings):
    topics: int = Field(64, ge=2, le=1024)
    join_by: tuple[Literal["campaign_id", "advertiser_id", "user_id"], ...] = ()
    """The texts that share such an id are one document while fitting, since short texts hurt topic models."""
    passes: PositiveInt = 10  # of LDA; PLSA's are cheaper, and it makes 5 times as many
    max_texts: PositiveInt = 50_000  # for each side, the newest
    max_vocabulary: PositiveInt = 30_000


@dataclass(frozen=True)
class TopicModel:
    """`topics` is (words, topics): LSA's singular vectors, PLSA's p(word | topic) or LDA's exp E[ln p]."""

    method: Method
    vocabulary: Vocabulary
    topics: Floats

    @classmethod
    def fit(cls, method: Method, log: Log, settings: TopicSettings, seed: int) -> Self:
        """A log with few documents or words gives fewer topics; the rest stay 0."""
        counts = vectorize(_documents(log, settings), lambda texts: count(words(texts)))
        vocabulary = Vocabulary.fit([counts], settings.max_vocabulary, min_documents=2)
        model = cls(method, vocabulary, np.zeros((len(vocabulary), settings.topics), np.float32))
        size = min(settings.topics, len(vocabulary) - 1, vocabulary.documents - 1)
        if size > 0:
            model.topics[:, :size] = _factorize(method, model._inputs(counts), size, settings.passes, seed).T
        return model

    def vectors(self, texts: pl.Series) -> Floats:
        """(texts, topics): LSA's coordinates, or else positive shares that sum to 1.

        A text with no known word gives zeros.
        """
        parts = []
        for batch in batches(texts):
            inputs = self._inputs(count(words(batch)))
            if self.method == "lsa":
                parts.append(weighted_sums(*inputs, self.topics))
            else:
                parts.append(_infer(*inputs, self.topics, self.method == "lda"))
        return np.concatenate(parts)

    def to_arrays(self) -> Arrays:
        return {"topics": self.topics} | self.vocabulary.to_arrays("topic_words")

    @classmethod
    def from_arrays(cls, method: Method, arrays: Arrays) -> Self:
        return cls(method, Vocabulary.from_arrays(arrays, "topic_words"), arrays["topics"])

    def _inputs(self, counts: Sparse) -> Sparse:
        return self.vocabulary.known(self.vocabulary.tfidf(counts) if self.method == "lsa" else counts)


def _documents(log: Log, settings: TopicSettings) -> pl.Series:
    fields = log.fields
    for name in settings.join_by:
        if name not in fields.all:
            raise InputError(
                f"join_by names {name!r}, which this log lacks. Map the column, or leave it out."
            )
    ad_ids = [name for name in settings.join_by if name in fields.ad_ids]
    user_ids = [name for name in settings.join_by if name in fields.context_ids]
    sides = [(newest_ads(log, [*ad_ids, *fields.ad_text], settings.max_texts), fields.ad_text, ad_ids)]
    if fields.context_text:
        contexts = newest_distinct(log, [*user_ids, *fields.context_text], settings.max_texts)
        sides.append((contexts, fields.context_text, user_ids))
    documents = []
    for rows, texts, ids in sides:
        rows = rows.select(*ids, text=join_texts(rows, texts))
        rows = rows.filter(newest_within(rows["text"], _TEXT_BYTES))
        for name in ids:
            joined = (
                rows.drop_nulls(name).group_by(name, maintain_order=True).agg(pl.col("text").str.join(" "))
            )
            documents.append(joined["text"])
        documents.append(rows.filter(*(pl.col(name).is_null() for name in ids), pl.lit(True))["text"])
    return pl.concat(documents).unique(maintain_order=True)


def _factorize(method: Method, inputs: Sparse, size: int, passes: int, seed: int) -> Doubles:
    """(topics, words)."""
    from scipy.sparse import csr_array
    from sklearn.decomposition import NMF, LatentDirichletAllocation, TruncatedSVD
    from sklearn.exceptions import ConvergenceWarning

    matrix = csr_array((inputs.values.astype(float), inputs.keys.astype("i"), inputs.offsets.astype("i")))
    if method == "lsa":
        with np.errstate(invalid="ignore", divide="ignore"):  # equal documents have no variance to explain
            return TruncatedSVD(size, random_state=seed).fit(matrix).components_
    if method == "lda":
        lda = LatentDirichletAllocation(size, max_iter=passes, max_doc_update_iter=30, random_state=seed)
        return lda.fit(matrix).exp_dirichlet_component_
    # PLSA maximizes the same likelihood as NMF under the Kullback-Leibler divergence.
    nmf = NMF(size, init="nndsvda", solver="mu", beta_loss=1, max_iter=5 * passes, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        topics = nmf.fit(matrix).components_ + 1e-9
    return topics / topics.sum(axis=1, keepdims=True)


@kernel
def _digamma(x: float) -> float:
    """By the recurrence up to x + 4, then the asymptotic series; within 1e-6."""
    shifted = x + 4
    series = np.log(shifted) - 1 / (2 * shifted) - 1 / (12 * shifted**2) + 1 / (120 * shifted**4)
    return series - 1 / x - 1 / (x + 1) - 1 / (x + 2) - 1 / (x + 3)


@kernel
def _infer(rows: Ints, counts: Floats, offsets: Ints, topics: Floats, variational: bool) -> Floats:
    """PLSA's folding-in by EM, or LDA's variational updates, with a prior worth one word in all."""
    size = topics.shape[1]
    shares = np.zeros((len(offsets) - 1, size), np.float32)
    assigned, weights = np.empty(size), np.empty(size)
    for text in range(len(shares)):
        if offsets[text] == offsets[text + 1]:
            continue
        assigned[:] = 1
        for _ in range(_INFERENCE_STEPS):
            for k in range(size):
                # Inputs are at least 1 / 1024, where the exponential would underflow without its floor.
                weights[k] = np.exp(max(_digamma(assigned[k]), -200.0)) if variational else assigned[k]
                assigned[k] = 1 / size
            for i in range(offsets[text], offsets[text + 1]):
                word, total = topics[rows[i]], 1e-200
                for k in range(size):
                    total += weights[k] * word[k]
                scale = counts[i] / total
                for k in range(size):
                    assigned[k] += scale * weights[k] * word[k]
        total = assigned.sum()
        for k in range(size):
            shares[text, k] = assigned[k] / total
    return shares
