"""DSSM: the cosine between a context's and an ad's text in a space learned from clicks."""

from clicklift.signals.dssm.signal import Dssm

SIGNAL = Dssm
