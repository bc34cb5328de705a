"""The tuning task on rank 0: search every entry, then run the winners on fresh seeds into the result folder."""

import shutil
import statistics
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from fedsim.core.components import checked_options
from fedsim.core.errors import InputError
from fedsim.core.files import write_text
from fedsim.launch.events import Listener
from fedsim.launch.signals import Interrupted
from fedsim.planning.spec import RunSpec
from fedsim.results import layout
from fedsim.results.records import read_record
from fedsim.runtime.job.leader import Session
from fedsim.study.execution import run_all
from fedsim.study.request import Request
from fedsim.study.runs import expand_points
from fedsim.study.tuning.entries import Settings, find_entries
from fedsim.study.tuning.export import TUNED, run_table, study_text
from fedsim.study.tuning.goals import COSTS, Tier, judge_of
from fedsim.study.tuning.options import Options
from fedsim.study.tuning.search import Search
from fedsim.study.tuning.trials import JOURNAL, TABLE, Journal, Lab, Trial, Trials, with_step


@dataclass
class Shortlist:
    """An entry's picks, on trial on fresh seeds."""

    trials: Trials
    picks: list[Settings]
    seeds: list[int]

    def results(self, pick: Settings) -> list[Trial]:
        return [trial for seed in self.seeds if (trial := self.trials.known(pick, seed))]

    def choice(self) -> Settings:
        """The first pick that has failed on no fresh seed, or else the one that failed least."""
        return min(self.picks, key=lambda pick: sum(not trial.met for trial in self.results(pick)))

    def verdict(self) -> str:
        goal, results = self.trials.goal, self.results(self.choice())
        if len(results) < len(self.seeds):
            return "Not confirmed yet."
        if (met := sum(trial.met for trial in results)) < len(results):
            failure = "reached the target" if goal in COSTS else "was finite and feasible"
            return f"No winner: the closest {failure} on {met} of {len(results)} fresh seeds."
        values = [trial.score.value for trial in results]
        style = ",.0f" if goal in ("bytes", "rounds") else ".4g"
        unit = "modelled seconds" if goal == "time" else goal
        return (
            f"Median {unit} on {len(values)} fresh seeds: {statistics.median(values):{style}} "
            f"({min(values):{style}} to {max(values):{style}})."
        )


def _write_out(lab: Lab, shortlists: list[Shortlist]) -> tuple[str, list[list[RunSpec]]]:
    """The tuned study's text, and each entry's runs as that text gives them."""
    tables = [run_table(one.trials.entry, one.trials.runnable(one.choice()), one.seeds) for one in shortlists]
    text = study_text(tables, [one.verdict() for one in shortlists])
    specs: list[list[RunSpec]] = [[] for _ in shortlists]
    for number, _, spec in expand_points(replace(lab.study, table=tomllib.loads(text), overrides={})):
        specs[number - 1].append(spec)
    return text, specs


def _check_folder(lab: Lab, searches: list[Search], seeds: list[int]) -> None:
    """Refuse to replace what no search put there, before the search and not after it."""
    out, drafts = lab.journal.out, []
    for search in searches:
        first = search.entry.candidates[0]
        drafts.append(Shortlist(search.trials, [with_step(first.settings, first.steps[0])], seeds))
    ours = {label for page in lab.journal.pages.values() for label in page["runs"]}
    folders = [
        layout.run_folder(out, spec.label)
        for specs in _write_out(lab, drafts)[1]
        for spec in specs
        if spec.label not in ours
    ]
    for path in folders + ([] if (out / JOURNAL).exists() else [out / TUNED, out / TABLE]):
        if path.exists():
            raise InputError(f"{path} is in the way. Use another --out, or --overwrite to replace it.")


def _confirm(lab: Lab, shortlists: list[Shortlist]) -> None:
    """Run the tuned study, and again with the next pick for each entry that failed on a seed."""
    out, shown = lab.journal.out, None
    while (choices := [one.choice() for one in shortlists]) != shown:
        shown = choices
        text, specs = _write_out(lab, shortlists)
        for one, choice, own in zip(shortlists, choices, specs, strict=True):
            page, labels = one.trials.page, [spec.label for spec in own]
            kept = set(labels) & set(page["runs"]) if page["shown"] == choice else set()
            for label in {*page["runs"], *labels} - kept:
                if (folder := layout.run_folder(out, label)).exists():
                    shutil.rmtree(folder)
            page.update(shown=choice, runs=labels)
        lab.journal.save()
        write_text(out / TUNED, text)
        run_all(lab.session, [spec for own in specs for spec in own], out, False, _progress_only(lab.listener))
        if lab.session.interruption.signal:
            raise Interrupted
        for one, choice, own in zip(shortlists, choices, specs, strict=True):
            trials = one.trials
            judge = judge_of(trials.goal, trials.plan(trials.runnable(choice)), lab.options, None)
            for spec in own:
                if not trials.known(choice, spec.seed) and (record := read_record(out, spec.label)):
                    status, last = record["status"], record["last"]
                    trials.add("confirm", choice, spec.seed, status, judge.score(status, last), last)
    write_text(out / TUNED, _write_out(lab, shortlists)[0])


def _progress_only(listener: Listener) -> Listener:
    return lambda event: None if event["event"] in ("planned", "ended") else listener(event)


def _summary(search: Search, shortlist: Shortlist) -> str:
    choice = shortlist.choice()
    chosen = ", ".join(f"{key} = {choice[key]}" for key in (*search.entry.varied, "step") if key in choice)
    lines = [f"{search.entry.label}: {chosen or 'nothing to search'}", shortlist.verdict()]
    if not any(trial.met for trial in search.done) and search.trials.goal in COSTS:
        lines.append("No trial reached the target. Raise rounds, loosen stop, or try --patient.")
    held = shortlist.results(choice)
    worst = max(trial.score for trial in held)
    if search.rival and worst.tier == Tier.MET and 0 < 2 * search.rival.value < worst.value:
        ratio = worst.value / search.rival.value
        lines.append(f"Note: on one fresh seed it did {ratio:.2g} times worse than in the search. List more seeds.")
    return "\n  ".join([*lines, *(f"Note: {note}." for note in search.notes)])


def tune_study(session: Session, request: Request, listener: Listener) -> None:
    options, out = Options(**checked_options(Options, request.options)), Path(request.out)
    lab = Lab(session, request.study, options, Journal(out), listener)
    entries = find_entries(request.study, options)
    searches = [Search(Trials(lab, entry, request.overwrite)) for entry in entries]
    first = 1 + max(seed for entry in entries for seed in entry.seeds)
    seeds = list(range(first, first + options.seeds))
    if not request.overwrite:
        _check_folder(lab, searches, seeds)
    shortlists = []
    try:
        for search in searches:
            shortlists.append(Shortlist(search.trials, search.run(), seeds))
            listener({"event": "notice", "text": f"Searched {search.entry.label}: {len(search.done)} trial(s)."})
        _confirm(lab, shortlists)
    finally:
        lab.journal.save()
    for search, shortlist in zip(searches, shortlists, strict=True):
        listener({"event": "notice", "text": _summary(search, shortlist)})
