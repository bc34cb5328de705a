"""Runs that are given a budget and no `rounds`. A short pilot measures how many rounds the budget buys."""

import math
from dataclasses import replace

from fedsim.launch.events import Event
from fedsim.launch.signals import Interrupted
from fedsim.planning.plan import Plan
from fedsim.planning.spec import RunSpec, Stop
from fedsim.runtime.job.leader import Session
from fedsim.runtime.run.assignment import Row

_PILOT_SHARE = 0.02
_PILOT_ROUNDS = 200
"""A pilot that has sent something ends at that share of the budget, or after this many rounds."""
_SILENT_ROUNDS = 10_000
"""A run that sends nothing for this long is taken never to spend its budget, and keeps the default `rounds`."""
_HEADROOM = 1000
"""Rounds may get cheaper. Yet a run that falls silent must end: at this many times the estimate, or a round a byte."""


class _Meter:
    """The referee that ends a pilot."""

    def __init__(self, budget: Stop) -> None:
        self.budget = budget
        self.at_start = (0, 0.0)

    def due(self, round: int, total_bytes: int, seconds: float) -> bool:
        if round == 0:
            self.at_start = (total_bytes, seconds)
        used = self.budget.used(total_bytes - self.at_start[0], seconds - self.at_start[1])
        return used > 0 and (round >= _PILOT_ROUNDS or used >= _PILOT_SHARE)

    def drops(self, row: Row) -> bool:
        return True


def _rounds_bought(session: Session, plan: Plan) -> int | None:
    budget = Stop(bytes=plan.spec.stop.bytes, seconds=plan.spec.stop.seconds)
    pilot = replace(plan.spec, rounds=_SILENT_ROUNDS, evaluate_every=_SILENT_ROUNDS, stop=budget)
    meter = _Meter(budget)
    outcome = session.run(replace(plan, spec=pilot), referee=meter)
    if outcome.status == "interrupted":
        raise Interrupted
    last = outcome.history[-1]
    at_end = (last["uplink_bytes"] + last["downlink_bytes"], last.get("simulated_seconds", 0.0))
    spending = zip((budget.bytes, budget.seconds), meter.at_start, at_end, strict=True)
    rounds = [
        (limit - start) * last["round"] / (end - start) for limit, start, end in spending if limit and end > start
    ]
    return math.ceil(min(2**62, *rounds)) if rounds else None


def fit_to_budget(session: Session, plan: Plan) -> Plan:
    """The plan with `rounds` out of its budget's way, and with the rounds that this buys as the rules' T."""
    spec = plan.spec
    if not (spec.until_budget and (bought := _rounds_bought(session, plan))):
        return plan
    if "T" in plan.constants:
        plan = session.preparer.plan(replace(spec, rounds=bought))
    limit = min(2**62, max(_HEADROOM * bought, math.ceil(spec.stop.bytes or 0)))
    return replace(plan, spec=replace(spec, rounds=limit, budget_rounds=bought))


def progress(label: str, spec: RunSpec, round: int) -> Event:
    rounds = max(round, spec.expected_rounds)
    return {"event": "progress", "label": label, "round": round, "rounds": rounds, "estimated": spec.until_budget}
