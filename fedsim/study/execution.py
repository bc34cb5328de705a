"""Carrying out a study's runs on rank 0: keep the finished, resume the unfinished, refuse the different."""

import shutil
import time
from functools import partial
from pathlib import Path

from fedsim.core.errors import InputError
from fedsim.launch.events import Listener
from fedsim.planning.plan import Plan
from fedsim.planning.prepare import check_names, data_key
from fedsim.planning.spec import RunSpec
from fedsim.results import layout, writing
from fedsim.results.records import Record, read_record, read_records
from fedsim.runtime.job.leader import Session
from fedsim.runtime.run.assignment import Assignment, Outcome
from fedsim.runtime.run.checkpoints import CheckpointFile
from fedsim.study import records
from fedsim.study.request import Request
from fedsim.study.runs import expand_runs

_SUMMARY_SHARE = 0.02
"""While runs go on, summary.csv is kept as fresh as this share of the time allows."""


class _Folder:
    def __init__(self, out: Path, labels: list[str], listener: Listener) -> None:
        self.out = out
        self.positions = {label: position for position, label in enumerate(labels)}
        self.listener = listener
        self._next_summary = 0.0

    def _refusal(self, label: str, different: list[str]) -> InputError:
        return InputError(
            f"{self.out} holds a run '{label}' that differs in {', '.join(different)}. "
            "Use another --out or label, or --overwrite to replace it."
        )

    def assignment(self, plan: Plan, stored: Record | None) -> Assignment | None:
        """What is left to do of a run, if anything."""
        spec, folder = plan.spec, layout.run_folder(self.out, plan.spec.label)
        checkpoints, done = CheckpointFile(folder / layout.CHECKPOINT), None
        if stored:
            done = stored["last"]["round"]
            if different := records.differences(plan, stored) or (["rounds"] if done > spec.rounds else []):
                raise self._refusal(spec.label, different)
            whole = (folder / layout.HISTORY).exists() and (folder / layout.MODEL).exists()
            extended = stored["status"] != "reached" and done == stored["rounds"] < spec.rounds
            if whole and stored["status"] != "interrupted" and not extended:
                return None
            if checkpoints.choose(lambda text: self.listener({"event": "notice", "text": text})) > spec.rounds:
                raise self._refusal(spec.label, ["rounds"])
        return Assignment(plan, checkpoints, partial(self._progress, spec), store=self._store, stored_round=done)

    def clear(self, label: str) -> None:
        """The record goes first: without it, whatever a kill leaves of the rest is never used."""
        if (folder := layout.run_folder(self.out, label)).exists():
            (folder / layout.RECORD).unlink(missing_ok=True)
            shutil.rmtree(folder)

    def _progress(self, spec: RunSpec, round: int) -> None:
        self.listener({"event": "progress", "label": spec.label, "round": round, "rounds": spec.rounds})

    def _store(self, outcome: Outcome) -> None:
        record = records.record(outcome, self.positions[outcome.plan.spec.label])
        writing.write_run(self.out, record, outcome.history, outcome.x, outcome.artifacts)
        if time.monotonic() >= self._next_summary:
            self.write_summary()

    def write_summary(self) -> None:
        start = time.monotonic()
        if stored := read_records(self.out):
            writing.write_summary(self.out, stored)
        else:
            (self.out / layout.SUMMARY).unlink(missing_ok=True)
        self._next_summary = start + (time.monotonic() - start) / _SUMMARY_SHARE


def _plans(session: Session, specs: list[RunSpec]) -> list[Plan]:
    """With the runs on the same data together, so that it is read and dealt once."""
    for spec in specs:
        check_names(spec)
    first_use = {data_key(spec): position for position, spec in reversed(list(enumerate(specs)))}
    specs = sorted(specs, key=lambda spec: first_use[data_key(spec)])
    # Last to first, so that the pooled data in hand is that of the first run.
    plans = [session.preparer.plan(spec) for spec in reversed(specs)][::-1]
    for plan in plans:
        session.check_files(plan)
    return plans


def run_all(session: Session, specs: list[RunSpec], out: Path, overwrite: bool, listener: Listener) -> None:
    folder = _Folder(out, [spec.label for spec in specs], listener)
    plans = _plans(session, specs)
    left = (folder.assignment(plan, None if overwrite else read_record(out, plan.spec.label)) for plan in plans)
    pending = [assignment for assignment in left if assignment]
    for assignment in pending:
        if assignment.stored_round is None:
            folder.clear(assignment.plan.spec.label)
    folder.write_summary()
    listener({"event": "planned", "runs": len(pending), "kept": len(plans) - len(pending)})
    for outcome in session.run_many(pending):
        done = outcome.history[-1]["round"]
        listener({"event": "ended", "label": outcome.plan.spec.label, "status": outcome.status, "round": done})
    folder.write_summary()


def run_study(session: Session, request: Request, listener: Listener) -> None:
    run_all(session, expand_runs(request.study), Path(request.out), request.overwrite, listener)
