"""Texts as tokens and as sparse vectors, in any script."""
