"""Getting a study carried out: start an MPI job for it, or join the one that started this process."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fedsim.core.errors import InputError, LaunchError
from fedsim.runtime import launcher
from fedsim.runtime.events import Event, Listener
from fedsim.study.files import Study

MAX_RANKS = 1024
"""For a job that fedsim starts itself, on one machine."""


@dataclass(frozen=True)
class Request:
    study: Study
    out: str
    """An absolute path."""
    overwrite: bool = False
    task: str = "run"
    """A key of `fedsim.study.rank.TASKS`."""
    options: dict[str, Any] = field(default_factory=dict)
    """The task's own, as JSON can hold them."""
    spare_rank: bool = False
    """Whether fedsim chose the number of ranks, and chose one more than there are cores."""


def _most_workers(study: Study) -> int:
    """A glance only: rank 0 checks the study."""
    runs = study.table.get("run")
    tables = [study.table, *(runs if isinstance(runs, list) else []), study.overrides]
    given = [table["workers"] for table in tables if isinstance(table, dict) and "workers" in table]
    counts = [count for value in given for count in (value if isinstance(value, list) else [value])]
    return max((count for count in counts if isinstance(count, int) and count > 0), default=launcher.cores())


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _launch(request: Request, ranks: int, listener: Listener) -> int:
    """Returns the signal that stopped the job, or 0."""
    endings: dict[str, Event] = {}

    def listen(event: Event) -> None:
        endings[event["event"]] = event
        listener(event)

    with TemporaryDirectory(prefix="fedsim-") as folder:
        path = Path(folder) / "request.json"
        path.write_text(json.dumps(asdict(request), default=_plain))
        # -P keeps a user's file such as numpy.py, in the working folder, from shadowing a library.
        status = launcher.launch(["-P", "-m", "fedsim.study.rank", str(path)], ranks, listen)
    if "refused" in endings:
        raise InputError(endings["refused"]["message"])
    if status or "done" not in endings:
        raise LaunchError(
            "the MPI job failed, for the reason above. The same command resumes it.", 2 if status == 2 else 1
        )
    return int(endings["done"]["signal"])


def submit(request: Request, ranks: int | None, listener: Listener) -> int | None:
    """Returns the signal that stopped the job, or 0. In a job started from outside, ranks but 0 get None."""
    if (size := launcher.launcher_size()) is None:
        if ranks is not None and not 2 <= ranks <= MAX_RANKS:
            raise InputError(f"ranks counts the server too, so it is from 2 to {MAX_RANKS}, not {ranks}")
        if ranks is None:
            ranks = launcher.default_ranks(_most_workers(request.study))
            request = replace(request, spare_rank=ranks > max(2, launcher.cores()))
        return _launch(request, ranks, listener)
    if ranks not in (None, size):
        raise InputError(f"the launcher started {size} ranks, so leave out --ranks {ranks}")
    os.environ.update(launcher.ONE_THREAD)
    from fedsim.study.rank import carry_out

    report = carry_out(request, listener)
    return None if report is None else report.signal
