"""What `run.json` says of a run, and whether a stored run is the one that a study asks for."""

import hashlib
import platform
from dataclasses import asdict
from functools import cache
from importlib import metadata
from typing import Any

import fedsim
from fedsim.core.components import Component, option_fields
from fedsim.methods.base import Method
from fedsim.results.records import Record
from fedsim.runtime.plan import Plan
from fedsim.runtime.server import Outcome


@cache
def _versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "numba", "mpi4py")}
    return {"fedsim": fedsim.__version__, "python": platform.python_version(), **libraries}


def _problem(plan: Plan) -> dict[str, Any]:
    problem = plan.problem()
    options = {key: getattr(problem, key) for key in option_fields(type(problem))}
    spelt = {key: str(value) if isinstance(value, Component) else value for key, value in options.items()}
    return {"name": plan.spec.problem["name"], **spelt}


def identity(plan: Plan) -> dict[str, Any]:
    """All that decides a run's iterates, bytes and history, bar how long it goes on."""
    spec = plan.spec
    problem = {f"problem.{key}": value for key, value in _problem(plan).items() if not key.endswith("data")}
    # Rules give the same numbers only up to rounding on another machine, so those count as spelt.
    fields = option_fields(Method.find(spec.method))
    spelt = {key: spec.options.get(key, field.default) for key, field in fields.items()}
    by_rule = {key: value for key, value in spelt.items() if str(value).endswith(("auto", "theory"))}
    return {
        **{key: getattr(spec, key) for key in ("method", "workers", "seed", "evaluate_every", "ignore_constraint")},
        **{f"stop.{key}": value for key, value in asdict(spec.stop).items()},
        **problem,
        **plan.settings,
        **by_rule,
        "output": plan.output,
        "x0": hashlib.sha256(plan.x0.tobytes()).hexdigest(),
        "data": plan.data_hash,
        "rounds": spec.rounds if "T" in plan.constants else None,
    }


def record(plan: Plan, position: int, outcome: Outcome | None = None) -> Record:
    """Without an outcome, the record of a run that has only begun."""
    spec = plan.spec
    return {
        "label": spec.label,
        "position": position,
        "status": outcome.status if outcome else "interrupted",
        "method": spec.method,
        **plan.settings,
        "problem": _problem(plan),
        **{
            key: getattr(spec, key)
            for key in ("workers", "rounds", "seed", "evaluate_every", "x0", "ignore_constraint")
        },
        "output": plan.output,
        "stop": {key: value for key, value in asdict(spec.stop).items() if value is not None},
        "grid": spec.grid,
        "dimension": plan.space.size,
        "constrained": plan.constrained,
        "uses_optimum": Method.find(spec.method).uses_optimum,
        "constants": plan.constants,
        "optimal_value": plan.optimum and plan.optimum.value,
        "bound_column": plan.bound and plan.bound.column,
        "data_hash": plan.data_hash,
        "versions": _versions(),
        "identity": identity(plan),
        "last": outcome.history[-1] if outcome else None,
        **(outcome.traffic if outcome else {}),
    }
