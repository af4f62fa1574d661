"""Finds the ads worth scoring for a context, with weights learned from clicks."""
