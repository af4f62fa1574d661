"""Latent semantic analysis: texts compared after a truncated SVD of their TF-IDF vectors."""

from clicklift.signals._topics import Topics


class Lsa(Topics):
    method = "lsa"


SIGNAL = Lsa
