"""What the terminal shows while a study runs."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column

from fedsim.report.labels import printable

_LISTED_RUNS = 20
"""A study with more runs than this gets a tally in place of a line for each."""
_STALE_SECONDS = 3
_SILENT_SECONDS = 30


class _Display:
    def __init__(self, console: Console, bars: Progress) -> None:
        self.console = console
        self.bars = bars
        self.study = bars.add_task("starting", total=None)
        self.running: dict[str, tuple[TaskID, float]] = {}
        self.planned = 0
        self.statuses: Counter[str] = Counter()
        self.last_line = time.monotonic()

    def say(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)
        self.last_line = time.monotonic()

    def listen(self, event: dict[str, Any]) -> None:
        match event:
            case {"event": "output", "text": text}:
                print(text, flush=True)
            case {"event": "notice", "text": text}:
                self.say(text)
            case {"event": "planned", "runs": runs, "kept": kept}:
                self.planned = runs
                self.bars.update(self.study, description="runs", total=runs, completed=0, visible=runs > 0)
                if kept:
                    self.say(f"Keeping {kept} finished run{'s' if kept > 1 else ''}.")
            case {"event": "progress", "label": label, "round": done, "rounds": rounds}:
                self.advance(printable(label), done, rounds, "about" if event.get("estimated") else "at most")
            case {"event": "ended", "label": label, "status": status, "round": done}:
                self.end(printable(label), status, done)

    def advance(self, label: str, done: int, rounds: int, roughly: str) -> None:
        now = time.monotonic()
        if label not in self.running:
            # The tuner's trials do not say when they end, so one that has gone quiet gives up its bar.
            for other, (_, heard) in list(self.running.items()):
                if not self.planned or now - heard > _STALE_SECONDS:
                    self.bars.remove_task(self.running.pop(other)[0])
            self.bars.update(self.study, visible=self.planned > 1)
        task = self.running[label][0] if label in self.running else self.bars.add_task(label)
        self.running[label] = task, now
        self.bars.update(task, completed=done, total=rounds)
        if not self.console.is_interactive and now - self.last_line > _SILENT_SECONDS:
            self.say(f"{label}: round {done:,} of {roughly} {rounds:,}")

    def end(self, label: str, status: str, done: int) -> None:
        if label in self.running:
            self.bars.remove_task(self.running.pop(label)[0])
        self.bars.advance(self.study)
        self.statuses[status] += 1
        ended = self.statuses.total()
        tally = ", ".join(f"{count} {status}" for status, count in self.statuses.most_common())
        if self.planned <= _LISTED_RUNS:
            self.say(f"{label}: {status} after {done:,} round{'s' * (done != 1)}")
        elif ended == self.planned or (not self.console.is_interactive and ended % max(20, self.planned // 10) == 0):
            self.say(f"{ended} of {self.planned} runs: {tally}")


@contextmanager
def progress_display() -> Iterator[Callable[[dict[str, Any]], None]]:
    """A listener for a job's events. Logs and notebooks get plain lines, and a terminal gets bars too."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, force_jupyter=False)
    console.is_interactive &= console.file.isatty()
    label = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=44))
    columns = (label, BarColumn(20), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_interactive) as bars:
        yield _Display(console, bars).listen
