"""Every entry's trials on disk. The search is deterministic, so it replays these before it runs any more."""

import time
from pathlib import Path
from typing import Any, TypedDict

from fedsim.results import damage, layout, owned, writing
from fedsim.results.records import DamagedError, read_json
from fedsim.results.text import shareable
from fedsim.study.tuning.goals import Tier

TABLE = "trials.csv"
_SAVE_SECONDS = 30


class _Trial(TypedDict):
    stage: str
    settings: dict[str, Any]
    seed: int
    status: str
    score: tuple[Tier, Any, Any]
    last: dict[str, Any]


class _Page(TypedDict):
    fingerprint: str
    goal: str
    varied: list[str]
    trials: list[_Trial]
    shown: dict[str, Any] | None
    """The pick that was last put to fresh seeds."""
    runs: list[str]
    """The labels of its runs."""


class _Content(TypedDict):
    entries: dict[str, _Page]


class Journal:
    def __init__(self, out: Path, labels: list[str], overwrite: bool) -> None:
        """`labels` are those of the study's entries. An earlier study's pages are kept, but not shown."""
        self.out, self.labels, self.path = out, labels, out / layout.JOURNAL
        self.pages: dict[str, dict[str, Any]] = {}
        self.damaged = False
        self._saved = time.monotonic()
        try:
            if self.path.exists():
                self.pages = read_json(self.path, _Content, "Remove it, and tune again with --overwrite.")["entries"]
        except DamagedError:
            if not (overwrite and damage.is_remnant(self.path)):
                raise
            self.damaged = True

    def files(self) -> list[Path]:
        """Those that `save` replaces."""
        return [self.out / TABLE] if self.damaged else [self.out / TABLE, self.path]

    def save(self) -> None:
        if self.damaged:
            owned.set_aside(self.path)
            self.damaged = False
        writing.write_json(self.path, {"entries": self.pages})
        writing.write_table(self.out / TABLE, [row for label in self.labels for row in self._rows(label)])
        self._saved = time.monotonic()

    def _rows(self, label: str) -> list[dict[str, Any]]:
        page = self.pages[label]
        return [
            {
                "label": label,
                **{key: trial[key] for key in ("stage", "seed", "status")},
                "minimising": page["goal"],
                "score": trial["score"][1] if trial["score"][0] == Tier.MET else None,
                **trial["last"],
                **{key: shareable(trial["settings"].get(key)) for key in ("method", "step", *page["varied"])},
            }
            for trial in page["trials"]
        ]

    def save_now_and_then(self) -> None:
        if time.monotonic() > self._saved + _SAVE_SECONDS:
            self.save()
