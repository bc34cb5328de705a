"""The tuning task on rank 0: search every entry, then run the winners on fresh seeds into the result folder."""

import tomllib
from dataclasses import replace
from pathlib import Path

from fedsim.core.components import checked_options
from fedsim.core.errors import InputError
from fedsim.launch.events import Listener
from fedsim.launch.signals import Interrupted
from fedsim.planning.spec import RunSpec
from fedsim.results import layout, owned
from fedsim.results.records import read_record
from fedsim.results.run_folder import RunFolder
from fedsim.runtime.job.leader import Session
from fedsim.study.execution import run_all
from fedsim.study.request import Request
from fedsim.study.runs import expand_points
from fedsim.study.tuning.entries import Settings, find_entries
from fedsim.study.tuning.export import TUNED, run_table, study_text
from fedsim.study.tuning.goals import COSTS, judge_of
from fedsim.study.tuning.journal import TABLE, Journal
from fedsim.study.tuning.options import Options
from fedsim.study.tuning.search import Search
from fedsim.study.tuning.shortlist import Shortlist
from fedsim.study.tuning.trials import KeepingPreparer, Lab, Trials, with_step


def _tuned_text(shortlists: list[Shortlist], comments: list[str]) -> str:
    tables = [run_table(one.trials.entry, one.trials.runnable(one.choice()), one.seeds) for one in shortlists]
    return study_text(tables, comments)


def _write_out(lab: Lab, shortlists: list[Shortlist]) -> tuple[str, list[list[RunSpec]]]:
    """The tuned study's text, and each entry's runs as that text gives them."""
    text = _tuned_text(shortlists, [one.verdict() for one in shortlists])
    specs: list[list[RunSpec]] = [[] for _ in shortlists]
    for number, _, spec in expand_points(replace(lab.study, table=tomllib.loads(text), overrides={})):
        specs[number - 1].append(spec)
    return text, specs


def _is_as_released(path: Path, entries: list[Trials], first_seed: int) -> bool:
    """The first release kept no list of its files, but its journal says what it wrote into tuned.toml."""
    if owned.was_written(path) or path.is_symlink() or not path.is_file():
        return False
    shown = [
        Shortlist(one, [one.page["shown"]], list(range(first_seed, first_seed + len(one.page["runs"]))))
        for one in entries
        if one.page["shown"]
    ]
    return bool(shown) and path.read_bytes() == _tuned_text(shown, [one.outcome() for one in shown]).encode()


def _check_folder(lab: Lab, entries: list[Trials], seeds: list[int], overwrite: bool) -> None:
    """Refuse to replace what no search put there, before the search and not after it."""
    journal, out = lab.journal, lab.journal.out
    firsts = [one.entry.candidates[0] for one in entries]
    drafts = [
        Shortlist(one, [with_step(first.settings, first.steps[0])], seeds)
        for one, first in zip(entries, firsts, strict=True)
    ]
    labels = [spec.label for specs in _write_out(lab, drafts)[1] for spec in specs]
    released = _is_as_released(out / TUNED, entries, seeds[0])
    owned.check([*(out / name for name in layout.STUDY_FILES), *journal.files(), *([] if released else [out / TUNED])])
    for label in [*labels, *(label for one in entries for label in one.page["runs"])]:
        RunFolder(out, label).check(clearing=True)
    ours = {label for page in journal.pages.values() for label in page["runs"]}
    others = [layout.run_folder(out, label) for label in labels if label not in ours]
    for path in others + ([] if journal.path.exists() else [out / TUNED, out / TABLE]):
        if path.exists() and not overwrite:
            raise InputError(f"{path} is in the way. Use another --out, or --overwrite to replace it.")
    if released:
        owned.adopt(out / TUNED)


def _clear_for(trials: Trials, choice: Settings, labels: list[str]) -> None:
    """Remove the runs of an earlier pick."""
    page = trials.page
    kept = page["runs"] if page["shown"] == choice else []
    for label in {*page["runs"], *labels} - set(kept):
        RunFolder(trials.lab.journal.out, label).clear()
    page.update(shown=choice, runs=list(dict.fromkeys([*kept, *labels])))


def _judge_runs(trials: Trials, choice: Settings, specs: list[RunSpec]) -> None:
    """Enter a pick's stored runs as trials."""
    out = trials.lab.journal.out
    for spec in specs:
        if trials.known(choice, spec.seed) or not (record := read_record(out, spec.label)):
            continue
        judge = judge_of(trials.goal, trials.first_plan, trials.lab.options, None)
        if trials.goal not in COSTS and (spec.stop.bytes or spec.stop.seconds):
            from fedsim.results.reading import Run

            # As in the search, the round that crosses the budget does not count.
            judge.rows = Run(layout.run_folder(out, spec.label), record).history.to_dict("records")
        status, last = record["status"], record["last"]
        trials.add("confirm", choice, spec.seed, status, judge.score(status, last), last)


def _confirm(lab: Lab, shortlists: list[Shortlist]) -> None:
    """Run the tuned study, and again with the next pick for each entry that failed on a seed."""
    out, shown = lab.journal.out, None
    while (choices := [one.choice() for one in shortlists]) != shown:
        shown = choices
        text, specs = _write_out(lab, shortlists)
        for one, choice, own in zip(shortlists, choices, specs, strict=True):
            _clear_for(one.trials, choice, [spec.label for spec in own])
        lab.journal.save()
        owned.write_text(out / TUNED, text)
        run_all(lab.session, [spec for own in specs for spec in own], out, False, _progress_only(lab.listener))
        if lab.session.interruption.signal:
            raise Interrupted
        for one, choice, own in zip(shortlists, choices, specs, strict=True):
            _judge_runs(one.trials, choice, own)
    owned.write_text(out / TUNED, _write_out(lab, shortlists)[0])


def _progress_only(listener: Listener) -> Listener:
    return lambda event: None if event["event"] in ("planned", "ended") else listener(event)


def _summary(search: Search, shortlist: Shortlist) -> str:
    choice = shortlist.choice()
    chosen = ", ".join(f"{key} = {choice[key]}" for key in (*search.entry.varied, "step") if key in choice)
    lines = [f"{search.entry.label}: {chosen or 'nothing to search'}", shortlist.verdict()]
    if not any(trial.met for trial in search.done) and search.trials.goal in COSTS:
        lines.append("No trial reached the target. Raise rounds, loosen stop, or try --patient.")
    return "\n  ".join([*lines, *(f"Note: {note}." for note in search.notes)])


def tune_study(session: Session, request: Request, listener: Listener) -> None:
    options = Options(**checked_options(Options, request.options))
    entries = find_entries(request.study, options)
    journal = Journal(Path(request.out), [entry.label for entry in entries], request.overwrite)
    session.preparer = KeepingPreparer(session.interruption)
    lab = Lab(session, request.study, options, journal, listener)
    searches = [Search(Trials(lab, entry, request.overwrite)) for entry in entries]
    first = 1 + max(seed for entry in entries for seed in entry.seeds)
    seeds = list(range(first, first + options.seeds))
    _check_folder(lab, [search.trials for search in searches], seeds, request.overwrite)
    shortlists = []
    try:
        for search in searches:
            shortlists.append(Shortlist(search.trials, search.run(), seeds))
            listener({"event": "notice", "text": f"Searched {search.entry.label}: {len(search.done)} trial(s)."})
        _confirm(lab, shortlists)
    finally:
        journal.save()
    for search, shortlist in zip(searches, shortlists, strict=True):
        listener({"event": "notice", "text": _summary(search, shortlist)})
