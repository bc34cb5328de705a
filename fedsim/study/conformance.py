"""The invariants, checked on real ranks: layout, resuming and evaluating change no iterate and no byte."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from fedsim.core import packing
from fedsim.launch.events import Listener
from fedsim.planning.plan import Plan
from fedsim.runtime.job.leader import Session
from fedsim.runtime.run.assignment import Outcome
from fedsim.study.request import Request
from fedsim.study.runs import expand_runs


class _Midway:
    """Keeps the checkpoint of one round."""

    def __init__(self, round: int) -> None:
        self._round = round
        self.stored: list[bytes] = []

    def save(self, head: dict[str, Any], blocks: Iterable[dict[str, Any]]) -> None:
        stored = [packing.pack(value) for value in (head, *blocks)]
        if head["round"] == self._round:
            self.stored = stored

    def load(self) -> Iterator[dict[str, Any]]:
        return map(packing.unpack, self.stored)


def _differences(expected: Outcome, got: Outcome) -> list[str]:
    rows = {row["round"]: row for row in expected.history}
    columns = {
        column
        for row in got.history
        for column, value in row.items()
        if column != "seconds" and str(value) != str(rows.get(row["round"], {}).get(column))
    }
    same = {
        "x": expected.x.tobytes() == got.x.tobytes(),
        "status": expected.status == got.status,
        "traffic": expected.traffic == got.traffic,
    }
    return [name for name, equal in same.items() if not equal] + sorted(columns)


def _violations(session: Session, plan: Plan) -> Iterator[str]:
    def on(count: int) -> Session:
        return Session(session.transport, session.ranks[:count], session.interruption)

    plan = replace(plan, spec=replace(plan.spec, evaluate_every=1))
    midway = _Midway(plan.spec.rounds // 2)
    expected = on(1).run(replace(plan, spec=replace(plan.spec, checkpoint_seconds=0)), midway)
    if expected.status == "diverged" or not midway.stored:
        yield f"it ended as '{expected.status}' in round {expected.history[-1]['round']}, too soon to be checked"
        return
    variants = {
        "at an uneven split": on(2).run(plan),
        "at one rank a worker": on(len(session.ranks)).run(plan),
        "resumed on another number of ranks": on(3).run(plan, midway),
        "evaluated less often": on(1).run(replace(plan, spec=replace(plan.spec, evaluate_every=plan.spec.rounds))),
    }
    for variant, outcome in variants.items():
        if different := _differences(expected, outcome):
            yield f"{variant}, it differs in {', '.join(different)}"


def check_study(session: Session, request: Request, listener: Listener) -> None:
    for spec in expand_runs(request.study):
        found = list(_violations(session, session.preparer.plan(spec)))
        listener({"event": "checked", "label": spec.label, "violations": found})
