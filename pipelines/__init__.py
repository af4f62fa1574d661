"""KFP graphs, and running and compiling them."""
