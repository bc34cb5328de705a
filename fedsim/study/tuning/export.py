"""The study file that reproduces the winners."""

import os
from pathlib import Path
from typing import Any

import tomli_w

from fedsim.core.notation import Call, parse, spell
from fedsim.results.text import shareable
from fedsim.study.grids import choose, value_at
from fedsim.study.paths import PATH_KEYS, is_path
from fedsim.study.tuning.entries import Entry, Settings

TUNED = "tuned.toml"
_SHARED = ("workers", "rounds", "seed", "evaluate_every", "checkpoint_seconds", "x0", "problem", "stop")


def _anchored_plugins(value: Any) -> Any:
    match value:
        case Call(name=name, options=options, items=items):
            inner = {key: _anchored_plugins(option) for key, option in options.items()}
            return Call(_anchored_plugins(name), inner, _anchored_plugins(items))
        case list():
            return [_anchored_plugins(item) for item in value]
        case str() if ".py:" in value:
            file, _, name = value.rpartition(":")
            return f"{Path(file).resolve()}:{name}"
    return value


def _anchored(key: str, value: Any) -> Any:
    """With its paths absolute, since the file does not lie beside the study. Rank 0 works in the study's folder."""
    if not isinstance(value, str):
        return value
    if ".py:" in value:
        return spell(_anchored_plugins(parse(value)))
    # Any option of a user's own problem may name a file. `Path.is_file` would fail on text too long for a name.
    is_problems_file = key.startswith("problem.") and key != "problem.name" and os.path.isfile(value)  # noqa: PTH113
    return str(Path(value).resolve()) if is_problems_file or (key in PATH_KEYS and is_path(value)) else value


def run_table(entry: Entry, settings: Settings, seeds: list[int]) -> dict[str, Any]:
    """A `[[run]]` table."""
    flat = {"label": entry.name, **{key: _anchored(key, value) for key, value in settings.items()}}
    # As lists of one, the job's keys reach the labels and the summary. A path does so only as it was typed.
    for key, typed in entry.job.items():
        if key in flat and (key.startswith("problem.") or key in PATH_KEYS) and shareable(flat[key]) != typed:
            flat["label"] += f",{key}={typed}"
        else:
            flat = choose(flat, key, [value_at(flat, key)])
    table: dict[str, Any] = {}
    for key, value in {**flat, "seed": seeds}.items():
        outer, dot, inner = key.partition(".")
        if dot:
            table.setdefault(outer, {})[inner] = value
        else:
            table[key] = value
    return table


def study_text(runs: list[dict[str, Any]], comments: list[str]) -> str:
    shared = {key: runs[0][key] for key in _SHARED if all(key in run and run[key] == runs[0][key] for run in runs)}
    parts = ["# The settings that fedsim tune chose, on seeds that it did not search with.\n" + tomli_w.dumps(shared)]
    for run, comment in zip(runs, comments, strict=True):
        own = tomli_w.dumps({"run": {key: value for key, value in run.items() if key not in shared}})
        parts.append(f"# {comment}\n{own.replace('[run]', '[[run]]', 1)}")
    return "\n".join(parts)
