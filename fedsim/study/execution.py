"""Carrying out a study's runs on rank 0: keep the finished, resume the unfinished, refuse the different."""

import shutil
from pathlib import Path

from fedsim.core.errors import InputError
from fedsim.results import layout, writing
from fedsim.results.records import read_record, read_records
from fedsim.runtime.checkpoints import CheckpointFile
from fedsim.runtime.events import Listener
from fedsim.runtime.plan import Plan
from fedsim.runtime.preparation import check_names, data_key
from fedsim.runtime.session import Session
from fedsim.runtime.spec import RunSpec
from fedsim.study import records
from fedsim.study.request import Request
from fedsim.study.runs import expand_runs


def _needs_running(out: Path, plan: Plan) -> bool:
    spec = plan.spec
    if (stored := read_record(out, spec.label)) is None:
        return True
    wanted = records.identity(plan)
    different = [key for key in {**wanted, **stored["identity"]} if wanted.get(key) != stored["identity"].get(key)]
    done = stored["last"]["round"] if stored["last"] else 0
    if done > spec.rounds:
        different.append("rounds")
    if different:
        raise InputError(
            f"{out} holds a run '{spec.label}' that differs in {', '.join(different)}. "
            "Use another --out or label, or --overwrite to replace it."
        )
    return stored["status"] == "interrupted" or (
        stored["status"] in ("finished", "infeasible") and done == stored["rounds"] < spec.rounds
    )


def run_all(session: Session, specs: list[RunSpec], out: Path, overwrite: bool, listener: Listener) -> None:
    for spec in specs:
        check_names(spec)
    positions = {spec.label: position for position, spec in enumerate(specs)}
    first_use = {data_key(spec): position for position, spec in reversed(list(enumerate(specs)))}
    specs = sorted(specs, key=lambda spec: first_use[data_key(spec)])
    # Planned last to first, so that the pooled data in hand is that of the first run.
    plans = [session.preparer.plan(spec) for spec in reversed(specs)][::-1]
    pending = [plan for plan in plans if overwrite or _needs_running(out, plan)]
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the result folder {out}: {error.strerror}") from None
    listener({"event": "planned", "runs": len(pending), "kept": len(plans) - len(pending)})
    for plan in pending:
        if session.interruption.signal:
            break
        label = plan.spec.label
        folder = layout.run_folder(out, label)
        if overwrite and folder.exists():
            shutil.rmtree(folder)
        if not (folder / layout.RECORD).exists():
            writing.write_json(folder / layout.RECORD, records.record(plan, positions[label]))
        progress = {"event": "progress", "label": label, "rounds": plan.spec.rounds}
        outcome = session.run(
            plan,
            CheckpointFile(folder / layout.CHECKPOINT),
            lambda round, progress=progress: listener({**progress, "round": round}),  # type: ignore[misc]
        )
        record = records.record(outcome.plan, positions[label], outcome)
        writing.write_run(out, record, outcome.history, outcome.x, outcome.artifacts)
        listener({"event": "ended", "label": label, "status": outcome.status, "round": record["last"]["round"]})
    writing.write_summary(out, read_records(out))


def run_study(session: Session, request: Request, listener: Listener) -> None:
    run_all(session, expand_runs(request.study), Path(request.out), request.overwrite, listener)
