"""Runs for the invariants. A registered method that is not listed here is run with its defaults."""

from tests.support import BREAST_CANCER

CONSTRAINED = {**BREAST_CANCER, "name": "neyman_pearson", "budget": 0.5}

RUNS = [
    {"method": "safe_ef", "uplink": "top_k(k=3)", "downlink": "rand_k(k=10)", "problem": CONSTRAINED},
    {"method": "diana", "uplink": "rand_k(k=3)", "output": "weighted"},
    {"method": "diana", "uplink": "per_worker([rand_k(k=3), rand_k(k=3), float32, rand_k(k=9), float64])"},
    {"method": "rand_diana", "uplink": "rand_k(k=10)"},
    {"method": "gd", "optimizer": "adam", "schedule": "linear", "step": 0.1},
]
