"""First-level models' columns and counters go in, CTRs come out: features, the stack and the bundle."""
