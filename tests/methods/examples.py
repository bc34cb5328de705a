"""Runs for the invariants. A registered method that is not listed here is run with its defaults."""

from tests.support import BREAST_CANCER

CONSTRAINED = {**BREAST_CANCER, "name": "neyman_pearson", "budget": 0.5}
TOP, RAND = "top_k(k=3)", "rand_k(k=3)"
EACH = {**CONSTRAINED, "constrain": "each_worker"}
CLASSES = {
    "name": "neyman_pearson",
    "data": "iris",
    "loss": "softmax",
    "budget": "vector([1, 1.05])",
    "reference": False,
}
COMPOSITE = {**BREAST_CANCER, "l1": 0.01, "domain": "ball(radius=0.5, norm=l1)", "reference": False}
SAMPLED = {"workers_per_round": 2}

RUNS = [
    {"method": "safe_ef", "uplink": TOP, "downlink": "rand_k(k=10)", "problem": CONSTRAINED},
    {"method": "cgd", "uplink": TOP, "problem": CONSTRAINED},
    {"method": "safe_ef", "uplink": TOP, "problem": {**EACH, "reference": False}, "local_steps": 2, "batch": 5},
    {"method": "safe_ef", "uplink": TOP, "problem": CLASSES, "constraint_batch": 3, **SAMPLED},
    {"method": "cgd", "uplink": TOP, "problem": {**CLASSES, "constrain": "each_worker"}},
    {"method": "primal_dual", "uplink": TOP, "problem": {**EACH, "reference": False}},
    {"method": "primal_dual", "uplink": TOP, "downlink": TOP, "problem": CLASSES, **SAMPLED},
    {"method": "ef21", "uplink": TOP, "downlink": TOP, "problem": COMPOSITE, "output": "recent"},
    {"method": "diana", "uplink": RAND, "problem": COMPOSITE, "optimizer": "adagrad_norm", **SAMPLED},
    {"method": "diana", "uplink": RAND, "output": "weighted"},
    {"method": "diana", "uplink": "per_worker([rand_k(k=3), rand_k(k=3), float32, rand_k(k=9), float64])"},
    {"method": "rand_diana", "uplink": RAND, "p": "per_worker([0.1, 0.5, 0.5, 0.9, 1])"},
    {"method": "gd", "optimizer": "adam", "schedule": "linear", "step": 0.1},
    {"method": "ef21_p", "downlink": TOP, "optimizer": "momentum"},
    *({"method": name, "uplink": TOP} for name in ("ef14", "ef21_sgdm", "econtrol")),
    *({"method": name, "uplink": RAND} for name in ("dcgd_shift", "dcgd_star", "gdci", "vr_gdci", "dasha")),
    *({"method": name, "uplink": RAND, "p": 0.4} for name in ("marina", "adiana", "locodl")),
    {"method": "two_direction", "uplink": RAND, "downlink": TOP, "p": 0.4},
    {"method": "fednl", "initial_hessian": "exact", "line_search": False},
    {"method": "fednl"},
    {"method": "quasi_newton"},
    {"method": "quasi_newton", "values": False, "first_step": 100.0},
    {"method": "quasi_newton", "values": True, "first_step": 100.0},
    {"method": "proxskip", "p": 0.4},
    {"method": "dcgd", "uplink": RAND, "participation": 0.2},
    {"method": "diana", "uplink": RAND, "downlink": "rand_k(k=10)", "participation": 0.4},
    {"method": "ef21", "uplink": TOP, "downlink": "top_k(k=8)", "participation": 0.4, "initial_shift": "gradient"},
    {"method": "fedavg", "uplink": TOP, "prox": 0.1, "local_steps": 3, "participation": 0.6},
    {"method": "scaffold", "local_steps": 3, "downlink": TOP, "participation": 0.4},
    {"method": "scaffold", "local_steps": 3},
    {"method": "fedavg", "local_epochs": 2, "batch": 113, "local_optimizer": "momentum"},
    {"method": "fedavg", "uplink": RAND, "error_feedback": True, "local_optimizer": "adamw", **SAMPLED},
    {"method": "fedavg", "downlink": "dithered(bits=3)", "downlink_carries": "model", **SAMPLED},
    {"method": "diloco", "uplink": TOP, "error_feedback": True, "error_decay": 0.9, "local_steps": 3, "batch": 5},
    {"method": "vr_diana", "uplink": RAND, "batch": 4, "p": 0.4},
    {"method": "marina_p", "downlink": "perm_k"},
    {"method": "clag", "uplink": TOP, "zeta": 50},
    *(
        {"method": name, "uplink": TOP, "downlink": TOP, **SAMPLED}
        for name in ("ef14", "ef21_sgdm", "econtrol", "clag")
    ),
    *({"method": name, "uplink": TOP, "problem": CONSTRAINED, **SAMPLED} for name in ("safe_ef", "cgd")),
    *({"method": name, "uplink": RAND, **SAMPLED} for name in ("rand_diana", "dcgd_star", "gdci", "vr_gdci", "ef21_p")),
    {"method": "vr_diana", "uplink": RAND, "batch": 4, "p": 0.4, **SAMPLED},
]
