"""Compressors for the invariants, at d = 30. A registered one that is not listed is run with its defaults."""

COMPRESSORS = [
    "top_k(k=4)",
    "top_k(ratio=0.7, values=float64)",
    "top_k(k=6, values=sign(precision=2))",
    "top_k(k=6, values=natural)",
    "ternary(k=8, precision=2)",
    "rand_k(k=4)",
    "rand_k(k=4, shared=true)",
    "rand_k(k=9, values=sign)",
    "perm_k(values=natural)",
    "qsgd(levels=4)",
    "natural_dithering(levels=3)",
    "dithered(bits=2)",
    "trellis(bits=2)",
    "eden(bits=2)",
    "bernoulli(p=0.5)",
    "induced(biased=top_k(k=3), unbiased=rand_k(k=3))",
    "induced(biased=sign, unbiased=terngrad)",
    "low_rank(rank=1)",
]
