"""Runs on a network, for the invariants."""

from pathlib import Path

from tests.methods.examples import CONSTRAINED, RAND, TOP

UNEQUAL = {
    "up": "lognormal(median=0.2, sigma=1)",
    "down": "uniform(low=0.2, high=2)",
    "latency": "pareto(least=1, alpha=2)",
    "compute": "mixture(usual=10, rare=40, share=0.4)",
    "jitter": 0.5,
    "server": 0.5,
}
LOSSY = UNEQUAL | {"dropout": 0.2}
PLUGINS = Path(__file__).with_name("plugins.py")

SYNCHRONOUS = [
    {"method": "rand_diana", "uplink": RAND, "p": 0.2},
    {"method": "proxskip", "p": 0.4},
    {"method": "marina", "uplink": RAND, "p": 0.4},
    {"method": "safe_ef", "uplink": TOP, "problem": CONSTRAINED},
    {"method": "ef21", "uplink": TOP, "downlink": TOP, "initial_shift": "gradient", "workers_per_round": 2},
]
SELECTIVE = [
    {"method": "diana", "uplink": RAND, "downlink": TOP, "wait_for": 2, "workers_per_round": 4},
    {"method": "rand_diana", "uplink": RAND, "p": 0.3, "deadline": 0.01},
    {"method": "safe_ef", "uplink": TOP, "problem": CONSTRAINED, "wait_for": 3, "deadline": 0.01},
    {"method": "scaffold", "local_steps": 2, "wait_for": 3},
    {
        "method": "fedavg",
        "uplink": TOP,
        "downlink": RAND,
        "downlink_carries": "model",
        "error_feedback": True,
        "wait_for": 2,
    },
    {"method": "clag", "uplink": TOP, "zeta": 50, "wait_for": 3},
    {"method": "ef14", "uplink": f"{PLUGINS}:Differences", "wait_for": 3},
    {"method": f"{PLUGINS}:Books", "uplink": TOP, "wait_for": 3, "deadline": 0.02},
]
ASYNCHRONOUS = [
    {"method": "fedbuff", "uplink": RAND, "downlink": TOP, "buffer": 2, "workers_per_round": 4, "batch": 4},
    {"method": "fedbuff", "uplink": TOP, "buffer": 3, "error_feedback": True, "local_epochs": 1, "batch": 50},
    {
        "method": "rennala",
        "uplink": "per_worker([rand_k(k=3), qsgd(levels=4), float32, rand_k(k=9), sign])",
        "batch": 4,
    },
    {"method": "ringmaster", "uplink": f"{PLUGINS}:Differences", "staleness_limit": 3},
    {"method": f"{PLUGINS}:AsynchronousBooks", "uplink": RAND},
]
RUNS = [
    *({**run, "network": UNEQUAL} for run in SYNCHRONOUS + ASYNCHRONOUS),
    *({**run, "network": LOSSY} for run in SELECTIVE + ASYNCHRONOUS),
]
