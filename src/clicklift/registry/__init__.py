"""Versions in MLflow, and the record of which one is champion."""
