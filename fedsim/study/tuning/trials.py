"""Running trials, and remembering them so that a search resumes."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from fedsim.core.errors import InputError, located
from fedsim.launch.events import Listener
from fedsim.launch.signals import Interrupted
from fedsim.planning.plan import Plan
from fedsim.planning.prepare import Preparer, data_key
from fedsim.planning.spec import RunSpec
from fedsim.results import writing
from fedsim.results.records import read_json
from fedsim.runtime.job.leader import Session
from fedsim.study.files import Study
from fedsim.study.runs import expand_runs
from fedsim.study.tuning.entries import Entry, Settings, as_key
from fedsim.study.tuning.goals import COSTS, Row, Score, Tier, goal_of, judge_of
from fedsim.study.tuning.options import Options

JOURNAL = "tuning.json"
TABLE = "trials.csv"
_COLUMNS = ("round", "uplink_bytes", "downlink_bytes", "objective", "constraint", "gap", "distance", "grad_norm")
_SAVE_SECONDS = 30
_DATA_SETS_KEPT = 4


@dataclass(frozen=True)
class Trial:
    stage: str
    settings: Settings
    seed: int
    status: str
    score: Score
    last: dict[str, Any]

    @property
    def met(self) -> bool:
        return self.score.tier == Tier.MET


class Journal:
    """Every entry's trials. The search is deterministic, so it replays these before it runs any more."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.pages: dict[str, dict[str, Any]] = {}
        if (out / JOURNAL).exists():
            self.pages = read_json(out / JOURNAL)["entries"]
        self._saved = time.monotonic()

    def save(self) -> None:
        writing.write_json(self.out / JOURNAL, {"entries": self.pages})
        rows = [
            {
                "label": label,
                **{key: trial[key] for key in ("stage", "seed", "status")},
                "minimising": page["goal"],
                "score": trial["score"][1] if trial["score"][0] == Tier.MET else None,
                **trial["last"],
                **{key: trial["settings"].get(key) for key in ("method", "step", *page["varied"])},
            }
            for label, page in self.pages.items()
            for trial in page["trials"]
        ]
        writing.write_table(self.out / TABLE, rows)
        self._saved = time.monotonic()

    def save_now_and_then(self) -> None:
        if time.monotonic() > self._saved + _SAVE_SECONDS:
            self.save()


@dataclass(frozen=True)
class Lab:
    """What the searches of all entries share."""

    session: Session
    study: Study
    options: Options
    journal: Journal
    listener: Listener

    @cached_property
    def _preparers(self) -> Callable[[str], Preparer]:
        return lru_cache(_DATA_SETS_KEPT)(lambda _: Preparer(self.session.interruption))

    def plan(self, spec: RunSpec) -> Plan:
        # Trials go back and forth between seeds, each of which may have its own partition and constants.
        self.session.preparer = self._preparers(data_key(spec))
        return self.session.preparer.plan(spec)


class Trials:
    """The trials of one entry."""

    def __init__(self, lab: Lab, entry: Entry, overwrite: bool) -> None:
        self.lab = lab
        self.entry = entry
        shapes = {as_key(candidate.shape): candidate for candidate in entry.candidates}
        plans = [self.plan(with_step(one.settings, one.steps[0])) for one in shapes.values()]
        options, plan = lab.options, plans[0]
        with located(f"run '{entry.label}'"):
            self.goal = goal_of(plan, options)
        asked = [[(candidate.settings, candidate.steps) for candidate in entry.candidates], entry.seeds, plan.data_hash]
        judged = [self.goal, str(options.link), options.downlink_weight, options.patient]
        plugins = sorted({digest for plan in plans for digest in plan.plugins.values()})
        fingerprint = hashlib.sha256(as_key([asked, judged, plugins]).encode()).hexdigest()
        stored = lab.journal.pages.get(entry.label, {})
        if stored and stored["fingerprint"] != fingerprint and not overwrite:
            raise InputError(
                f"{lab.journal.out} holds a search for '{entry.label}' with other settings, data or goal. "
                "Use another --out, or --overwrite to replace it."
            )
        fresh = {"fingerprint": fingerprint, "goal": self.goal, "varied": entry.varied, "trials": []}
        # `runs` names the folders that hold `shown`, the pick that was last put to fresh seeds.
        self.page = stored if stored and not overwrite else {**fresh, "shown": None, "runs": stored.get("runs", [])}
        lab.journal.pages[entry.label] = self.page
        self._known = {as_key([trial["settings"], trial["seed"]]): trial for trial in self.page["trials"]}

    def runnable(self, settings: Settings) -> Settings:
        """A run that is judged by its error goes on to the end of its budget."""
        targets = ("stop.distance", "stop.gap", "stop.grad_norm")
        return {key: value for key, value in settings.items() if self.goal in COSTS or key not in targets}

    def plan(self, settings: Settings, seed: int | None = None) -> Plan:
        table = {**settings, "label": self.entry.label, "seed": self.entry.seeds[0] if seed is None else seed}
        (spec,) = expand_runs(replace(self.lab.study, table=table, overrides={}))
        return self.lab.plan(replace(spec, evaluate_every=spec.rounds))

    def known(self, settings: Settings, seed: int) -> Trial | None:
        if (stored := self._known.get(as_key([settings, seed]))) is None:
            return None
        tier, *values = stored["score"]
        return Trial(**{**stored, "score": Score(Tier(tier), *map(float, values))})

    def add(self, stage: str, settings: Settings, seed: int, status: str, score: Score, last: Row) -> Trial:
        trial = Trial(stage, settings, seed, status, score, {column: last[column] for column in _COLUMNS})
        self._known[as_key([settings, seed])] = stored = asdict(trial)
        self.page["trials"].append(stored)
        self.lab.journal.save_now_and_then()
        return trial

    def run(self, stage: str, settings: Settings, seed: int, rival: Score | None = None) -> Trial:
        if trial := self.known(settings, seed):
            return trial
        plan = self.plan(self.runnable(settings), seed)
        judge = judge_of(self.goal, plan, self.lab.options, rival)
        label = f"{self.entry.label}, trial {len(self._known) + 1}"

        def progress(round: int) -> None:
            self.lab.listener({"event": "progress", "label": label, "round": round, "rounds": plan.spec.rounds})

        outcome = self.lab.session.run(plan, None, progress, referee=judge)
        if outcome.status == "interrupted":
            raise Interrupted
        last = outcome.history[-1]
        return self.add(stage, settings, seed, outcome.status, judge.score(outcome.status, last), last)


def with_step(settings: Settings, step: Any) -> Settings:
    return settings if step is None else {**settings, "step": step}
