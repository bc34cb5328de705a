"""The checks that the built-in methods, compressors and problems pass, for your own.

Each `check_…` takes a class or its name in a study, and raises `AssertionError` with every fault that it finds.
"""

from collections.abc import Iterable
from typing import Any

from fedsim.study.objects import refuse_inside_a_plugin, spelt
from fedsim.testing.compressors import compressor_faults
from fedsim.testing.invariants import violations
from fedsim.testing.problems import problem_faults

__all__ = ["check_compressor", "check_method", "check_problem", "compressor_faults", "problem_faults", "violations"]

_PROBLEM = {"name": "logistic", "data": "breast_cancer", "standardize": True, "l2": 0.01}
_ANY_CODEC = {"method": "safe_ef", "step": 0.01}


def _over_mpi(run: dict[str, Any]) -> list[str]:
    found = violations({"rounds": 12, "run": [run]})
    return [fault if len(found) == 1 else f"{label}: {fault}" for label, own in found.items() for fault in own]


def _require_none(name: Any, faults: Iterable[str]) -> None:
    if listed := list(faults):
        raise AssertionError("\n- ".join([f"{name} does not conform:", *listed]))


def check_method(method: Any, **settings: Any) -> None:
    """Its iterates and bytes depend neither on the number of ranks, nor on a resume, nor on evaluation.

    `settings` are a run's keys, such as `uplink`, `step` or `problem`.
    """
    _require_none(spelt(method, "method"), _over_mpi({"problem": _PROBLEM, "method": method, **settings}))


def check_compressor(compressor: Any, sizes: Iterable[int] = (30, 101)) -> None:
    """Its δ or ω holds for its decoded bytes, on vectors of `sizes` entries, and a run with it passes as above."""
    refuse_inside_a_plugin()
    name, sizes = spelt(compressor), list(sizes)
    _require_none(name, (fault for size in sizes for fault in compressor_faults(name, size)))
    problem = {"name": "ridge", "data": f"gaussian(rows=20, features={sizes[0]})", "l2": 0.1}
    _require_none(name, _over_mpi({**_ANY_CODEC, "uplink": name, "problem": problem}))


def check_problem(problem: Any, **options: Any) -> None:
    """Its gradients, constants and optimum fit its values, and a run on it passes as above."""
    refuse_inside_a_plugin()
    table = spelt(problem, "problem")
    table = {**({"name": table} if isinstance(table, str) else table), **spelt(options)}
    _require_none(table["name"], problem_faults(table))
    _require_none(table["name"], _over_mpi({**_ANY_CODEC, "uplink": "top_k(ratio=0.5)", "problem": table}))
