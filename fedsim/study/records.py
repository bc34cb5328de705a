"""What `run.json` says of a run, and whether a stored run is the one that a study asks for."""

import hashlib
import json
import platform
from dataclasses import asdict
from functools import cache
from importlib import metadata
from typing import Any

import fedsim
from fedsim.core.components import Component, option_fields
from fedsim.methods.base import Method
from fedsim.planning.plan import Plan
from fedsim.results.records import Record
from fedsim.runtime.run.assignment import Outcome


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
        "plug-in code": sorted(plan.plugins.values()),
        "rounds": spec.rounds if "T" in plan.constants else None,
    }


def differences(plan: Plan, stored: Record) -> list[str]:
    """The keys in which a stored run is another. One that the stored run's version lacked counts only if it is set."""
    wanted, spec = json.loads(json.dumps(identity(plan), default=lambda array: array.tolist())), plan.spec
    owners = {"": spec, "stop.": spec.stop, "problem.": plan.problem()}
    at_default = {
        prefix + key
        for prefix, owner in owners.items()
        for key, field in option_fields(type(owner)).items()
        if getattr(owner, key) == field.default
    }
    settings = option_fields(Method.find(spec.method))
    at_default |= {key for key, field in settings.items() if spec.options.get(key, field.default) == field.default}
    keys = {**{key: None for key in wanted if key not in at_default}, **stored["identity"]}
    return [key for key in keys if wanted.get(key) != stored["identity"].get(key)]


def record(outcome: Outcome, position: int) -> Record:
    plan, spec = outcome.plan, outcome.plan.spec
    return {
        "label": spec.label,
        "position": position,
        "status": outcome.status,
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
        "plugins": plan.plugins,
        "versions": _versions(),
        "identity": identity(plan),
        "last": outcome.history[-1],
        **outcome.traffic,
    }
