"""The ads that can be served, and all that a bundle computes ahead about them."""
