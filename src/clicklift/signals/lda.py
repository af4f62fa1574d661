"""Latent Dirichlet allocation: texts compared as mixtures of topics, with a prior that favours few."""

from clicklift.signals._topics import Topics


class Lda(Topics):
    method = "lda"


SIGNAL = Lda
