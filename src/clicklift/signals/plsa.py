"""Probabilistic latent semantic analysis: texts compared as mixtures of topics."""

from clicklift.signals._topics import Topics


class Plsa(Topics):
    method = "plsa"


SIGNAL = Plsa
