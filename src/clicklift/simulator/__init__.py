"""Simulated ad logs and catalogues, with the true CTR of any (context, ad) pair."""
