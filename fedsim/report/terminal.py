"""What the terminal shows: progress while a study runs, and a table when it ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from fedsim.results.records import read_records


@contextmanager
def progress_display() -> Iterator[Any]:
    """A listener for a job's events. Off a terminal it prints a line for each run that ends."""
    console = Console(stderr=True, markup=False, highlight=False)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_interactive) as bar:
        task = bar.add_task("starting", total=None)

        def listen(event: dict[str, Any]) -> None:
            match event:
                case {"event": "output", "text": text}:
                    print(text, flush=True)
                case {"event": "notice", "text": text}:
                    console.print(text)
                case {"event": "planned", "kept": kept} if kept:
                    console.print(f"Keeping {kept} finished run(s).")
                case {"event": "progress", "label": label, "round": done, "rounds": rounds}:
                    bar.update(task, description=label, completed=done, total=rounds)
                case {"event": "ended", "label": label, "status": status, "round": done}:
                    console.print(f"{label}: {status} after {done} rounds")

        yield listen


def print_summary(folder: Path) -> None:
    table = Table("run", "status", "rounds", "objective", "constraint", "gap", "up", "down", "total", box=None)
    for record in read_records(folder):
        last = record["last"]
        errors = ("" if last[key] is None else f"{last[key]:.3g}" for key in ("objective", "constraint", "gap"))
        up, down = last["uplink_bytes"], last["downlink_bytes"]
        table.add_row(
            Text(record["label"]), record["status"], str(last["round"]), *errors, *map(decimal, (up, down, up + down))
        )
    console = Console()
    Console(width=None if console.is_terminal else 200).print(table)
