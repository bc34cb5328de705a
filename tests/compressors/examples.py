"""Compressors for the invariants, at d = 30. A registered one that is not listed is run with its defaults."""

COMPRESSORS = ["top_k(k=4)", "top_k(ratio=0.5, values=float64)", "rand_k(k=4)", "rand_k(k=4, shared=true)"]
