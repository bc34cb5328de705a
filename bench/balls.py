"""How much of the first gap Safe-EF's default leaves in norm balls, with Top-20 % up and 1,000 rounds.

    python -m bench.balls FOLDER

FOLDER holds the LIBSVM files a1a, abalone, dna.scale, heart_scale, mushrooms and w2a.
"""

TUNED_ON = [
    *({"name": "ridge", "data": "make_regression", "radius": 10, "norm": norm} for norm in ("l2", "l1", "linf")),
    {"name": "logistic", "data": "a1a", "l2": 0.001, "radius": 3, "norm": "l1"},
    {"name": "logistic", "data": "a1a", "l2": 0.001, "radius": 0.1, "norm": "linf"},
    {"name": "hinge", "data": "w2a", "l2": 0.001, "radius": 5, "norm": "l1"},
]
HELD_OUT = [
    {"name": "logistic", "data": "mushrooms", "l2": 0.001, "radius": 2, "norm": "l2"},
    {"name": "softmax", "data": "dna.scale", "l2": 0.001, "radius": 3, "norm": "l2"},
    {"name": "absolute", "data": "abalone", "radius": 8, "norm": "l2"},
    {"name": "hinge", "data": "heart_scale", "partition": "by_label", "radius": 0.5, "norm": "l2"},
    {"name": "logistic", "data": "mushrooms", "l2": 0.001, "radius": 8, "norm": "l1"},
    {"name": "ridge", "data": "abalone", "radius": 12, "norm": "l1"},
    {"name": "absolute", "data": "gaussian(rows=500, features=60, classes=0)", "radius": 2, "norm": "l1"},
    {"name": "logistic", "data": "heart_scale", "partition": "by_label", "radius": 0.3, "norm": "linf"},
    {"name": "hinge", "data": "breast_cancer", "standardize": True, "radius": 0.05, "norm": "linf"},
    {"name": "ridge", "data": "conditioned(condition=100, features=50, noise=0.1)", "radius": 0.1, "norm": "linf"},
]
"""Chosen before the rule was written, and never tuned on."""
