"""Logistic regression on hashed features, learned online with FTRL."""

from clicklift.signals.linear.signal import Linear

SIGNAL = Linear
