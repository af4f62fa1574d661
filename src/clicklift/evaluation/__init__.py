"""Metrics with intervals on a holdout, the gate that judges them, and the report."""
