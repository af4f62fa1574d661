"""Checks on live traffic that predicted CTRs still match clicks."""
