"""How much of the first gap Safe-EF's default leaves in norm balls, with Top-20 % up and 1,000 rounds.

    python -m bench.balls FOLDER

FOLDER holds the LIBSVM files a1a, abalone, dna.scale, heart_scale, mushrooms and w2a.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fedsim

LIMITS = {"l2": 0.01, "l1": 0.05, "linf": 0.05}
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


def run_of(problem: dict[str, Any], folder: Path) -> dict[str, Any]:
    file = folder / problem["data"]
    label = f"{problem['name']} on {problem['data'].partition('(')[0]}, {problem['norm']} ball of {problem['radius']}"
    return {"label": label, "problem": problem | ({"data": str(file)} if file.exists() else {})}


def main() -> None:
    runs = [run_of(problem, Path(sys.argv[1])) for problem in (*TUNED_ON, *HELD_OUT)]
    study = {"method": "safe_ef", "uplink": "top_k(ratio=0.2)", "rounds": 1000, "evaluate_every": 1000, "run": runs}
    with TemporaryDirectory() as out:
        results = fedsim.run(study, out, ranks=2)
        assert results is not None
        for number, run in enumerate(runs):
            history, limit = results[run["label"]].history, LIMITS[run["problem"]["norm"]]
            left, g = history.gap.iloc[-1] / history.gap.iloc[0], history.constraint.iloc[-1]
            verdict = "met" if left <= limit and g <= 0 else "MISSED"
            kind = "tuned on" if number < len(TUNED_ON) else "held out"
            print(f"{run['label']:48} {kind} {left:7.2%} of the first gap   g = {g:+.1e}   {limit:.0%}: {verdict}")


if __name__ == "__main__":
    main()
