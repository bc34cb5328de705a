"""Rank 0's work before round 0, outside any method: read the pooled data, and decide every setting."""

import json
import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.core.arrays import Array
from fedsim.core.components import Positive, check_keys, checked
from fedsim.core.errors import InputError, located, within_memory
from fedsim.core.notation import as_call, listed
from fedsim.launch.signals import Interruption
from fedsim.methods.base import Method
from fedsim.network import profile
from fedsim.planning.fingerprints import plugin_files
from fedsim.planning.memory import MemoryNeed
from fedsim.planning.network import check_network, network_of
from fedsim.planning.plan import Plan, build_problem
from fedsim.planning.resolve import describe, resolve
from fedsim.planning.spec import SAMPLING_KEYS, RunSpec
from fedsim.problems.base import Instance, Optimum, Problem
from fedsim.problems.facts import Facts

_COSTLY_EVALUATION = 1e7
"""Nanoseconds. Where an evaluation takes longer than this and than some rounds, the default history is thinned."""
_LEAST_ROUND = 1e5
_START_OF_A_PATH = r"""(?<![^=(\[,"' ])"""


def data_key(spec: RunSpec) -> str:
    """Equal for runs whose workers hold the same shards."""
    options = {key: value for key, value in spec.problem.items() if key not in SAMPLING_KEYS}
    return json.dumps([spec.workers, options], sort_keys=True, default=str)


def check_names(spec: RunSpec) -> None:
    """Refuse unknown names and keys, which takes no data."""
    with located(f"run '{spec.label}'"):
        build_problem(spec.problem)
        profile.check_keys(spec.network)
        check_keys(Method.find(spec.method), spec.options)


def _start(x0: Any, instance: Instance, problem: Problem) -> Array:
    size, dtype = instance.space.size, instance.space.dtype
    if x0 is None:
        return instance.start()
    if not isinstance(x0, str):
        return np.full(size, x0, dtype)
    if (given := listed(x0)) and given.name == "vector":
        if len(values := checked("x0", x0, list[float])) != size:
            raise InputError(f"x0 has {len(values)} entries, and the problem's dimension is {size}")
        return np.array(values, dtype)
    call = as_call(x0)
    if call.name != "normal" or set(call.options) - {"scale"}:
        raise InputError('x0 must be a number, "vector([…])" or "normal(scale=…)"')
    scale = checked("x0", call.options.get("scale", 1), Positive)
    return np.random.default_rng([problem.seed, 1]).normal(0, scale, size).astype(dtype)


def _check_pairing(spec: RunSpec, cls: type[Method], problem: Problem, instance: Instance) -> None:
    if problem.binds_each_worker and not instance.constrained:
        raise InputError('constrain = "each_worker" needs a problem with a constraint')
    if instance.constrained and not spec.ignore_constraint:
        several = problem.binds_each_worker or instance.constraint_count > 1
        if not cls.handles_constraint or (several and not cls.theory.takes_several_constraints):
            raise InputError(
                f"{spec.method} cannot handle this problem's constraint{'s' * several}. Use safe_ef, "
                "or set ignore_constraint = true to run it on the objective alone."
            )
    if problem.prox_term() and not cls.proximal:
        able = ", ".join(name for name in Method.names if Method.find(name).proximal)
        raise InputError(
            f"{spec.method} has no proximal form, which l1 and domain need. Use one of {able}. "
            "For safe_ef and cgd, state a ball as a constraint, by radius."
        )


def _check_targets(plan: Plan) -> None:
    if plan.spec.stop.distance is not None and plan.x_star is None:
        raise InputError("stop.distance needs a unique, known optimum (l2 > 0). Stop on gap or grad_norm.")
    if plan.spec.stop.gap is not None and plan.optimum is None:
        raise InputError(
            "stop.gap needs a reference optimum, and none was found. Stop on grad_norm. For a linear model, "
            "reference = true seeks one at any cost, and fails only if no point is feasible or no solver converges."
        )


def _relative(value: Any) -> Any:
    """A plug-in's path from the study's folder, which may be elsewhere on another host or another day."""
    if not (isinstance(value, str) and Path.cwd().name):
        return value
    return re.sub(_START_OF_A_PATH + re.escape(f"{Path.cwd()}/"), "", value)


def _history_gap(spec: RunSpec, evaluation: float, round: float) -> int | None:
    """Far enough apart that evaluations take under a tenth of the time, but at least ten to a run."""
    rounds = evaluation / (round + _LEAST_ROUND)
    if spec.evaluate_every or evaluation < _COSTLY_EVALUATION or rounds < 4:
        return None
    gap = math.ceil(min(16 * rounds, spec.rounds / 10))
    return gap if gap > 1 else None


class Preparer:
    """Holds one problem's pooled data at a time, and the reference optimum of each that it has seen."""

    def __init__(self, interruption: Interruption | None = None) -> None:
        self.key = ""
        """The `data_key` of the data in hand."""
        self._held: Instance | None = None
        self._optima: dict[str, Optimum | None] = {}
        self._interruption = interruption or Interruption()

    def instance(self, spec: RunSpec) -> Instance:
        if self._held is None or self.key != data_key(spec):
            self.free()
            self._held, self.key = build_problem(spec.problem).prepare(spec.workers), data_key(spec)
        return self._held

    def free(self) -> None:
        self._held, self.key = None, ""

    def _optimum(self, spec: RunSpec) -> Optimum | None:
        if (key := data_key(spec)) not in self._optima:
            self._optima[key] = self.instance(spec).optimum()
        return self._optima[key]

    def plan(self, spec: RunSpec) -> Plan:
        with self._interruption.at_once(), located(f"run '{spec.label}'"), within_memory():
            problem, cls, instance = (build_problem(spec.problem), Method.find(spec.method), self.instance(spec))
            _check_pairing(spec, cls, problem, instance)
            MemoryNeed.of_model(instance.space).check()
            output = spec.output or problem.output or cls.default_output
            x0 = _start(spec.x0, instance, problem)
            if term := problem.prox_term():
                x0 = term.prox(x0, 0.0)
            optimum = partial(self._optimum, spec)
            facts = Facts(problem, instance, optimum, x0, spec.rounds, spec.options, cls.defaults_on(problem), output)
            facts.constrained &= not spec.ignore_constraint
            network = network_of(spec, cls)
            facts.drops_out = network is not None and network.drops_out
            method = resolve(cls, facts)
            check_network(spec, method, network)
            unchecked = sorted(facts.unchecked)  # before the bound, which asks for rules that the run does not use
            theory = method.theory(method, facts)
            work = instance.gradient_work(facts.batch) * theory.share * theory.gradients_a_round()
            guaranteed = all(part.guaranteed for codec in method.codecs().values() for part in codec.parts)
            bound = method.bound(facts) if guaranteed else None
            if term:
                facts.used["curvature"] = instance.curvature() or 1.0  # for the gradient mapping
            settings = {key: _relative(value) for key, value in describe(method).items()}
            options = [*settings.values(), *(value for key, value in spec.problem.items() if key != "name")]
            plan = Plan(
                spec=spec,
                settings=settings,
                space=instance.space,
                x0=facts.x0,
                output=spec.output or problem.output or theory.default_output(),
                constrained=instance.constrained,
                optimum=optimum(),
                bound=bound,
                constants=facts.used,
                unchecked=unchecked,
                data_hash=instance.data_hash,
                plugins=plugin_files([spec.method, spec.problem["name"]], options),
                work=work,
                participants=method.participants(spec.workers),
                weights=instance.weights,
                network=network,
                asynchronous=method.asynchronous,
                memory=MemoryNeed.of_run(spec, instance.space, method, theory),
                history_gap=_history_gap(spec, instance.evaluation_work, work),
                revision=theory.revision() or instance.revision(),
                coordinator_state=instance.coordinator_state(),
                hints=instance.hints(),
            )
            if plan.samples_workers:
                instance.check_sampling()
            _check_targets(plan)
            # The theorems take the workers of a round to be drawn at random, and to see the present model.
            return replace(plan, bound=None) if plan.selects_workers or plan.asynchronous else plan
