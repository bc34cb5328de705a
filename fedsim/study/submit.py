"""Getting a study carried out: start an MPI job for it, or join the one that started this process."""

import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fedsim.core.errors import InputError, LaunchError
from fedsim.core.launched import outer_launch
from fedsim.launch import launcher
from fedsim.launch.events import COMPILING, Event, Listener
from fedsim.launch.signals import Interruption
from fedsim.study.files import Study
from fedsim.study.request import Request

MAX_RANKS = 1024
"""For a job that fedsim starts itself, on one machine."""


def _default_ranks(study: Study) -> int:
    """Enough for the largest run, or for several side by side."""
    lists = [
        value for table in (*study.tables(), study.overrides) for value in table.values() if isinstance(value, list)
    ]
    workers = min(MAX_RANKS, max(study.glance("workers"), default=MAX_RANKS))
    return launcher.default_ranks(int(workers), math.prod(max(1, len(choices)) for choices in lists))


def _launch(request: Request, ranks: int, listener: Listener) -> int:
    """Returns the signal that stopped the job, or 0."""
    latest: dict[str, Event] = {}

    def listen(event: Event) -> None:
        # Every rank that compiles says so.
        kind = "compiling" if event == COMPILING else event["event"]
        if kind != "compiling" or kind not in latest:
            listener(event)
        latest[kind] = event

    with TemporaryDirectory(prefix="fedsim-") as folder:
        path = Path(folder) / "request.json"
        path.write_text(json.dumps(asdict(request), default=str))
        # -P keeps a user's file such as numpy.py, in the working folder, from shadowing a library.
        try:
            launcher.launch(["-P", "-m", "fedsim.study.mpi_main", str(path)], ranks, listen, path.parent)
            if "failed" in latest:
                raise LaunchError(latest["failed"]["message"], latest["failed"]["status"])
        except LaunchError as error:
            raise LaunchError(request.with_advice(str(error)), error.status) from None
    if "refused" in latest:
        raise InputError(latest["refused"]["message"])
    if "done" not in latest:
        raise LaunchError("the MPI job ended without a word")
    return int(latest["done"]["signal"])


@contextmanager
def refusing_together() -> Iterator[None]:
    """Around what a rank does before it joins a job that was started from outside, such as reading the study.

    A rank with bad input still joins, so that none is left waiting and rank 0 gives the one message.
    """
    try:
        yield
    except InputError as error:
        if outer_launch() is None:
            raise
        from fedsim.runtime.job.join import Introduction, take_part

        take_part(lambda session: None, Introduction({}, str(error)), Interruption())
        sys.exit(0)


def _join(request: Request, ranks: int | None, listener: Listener) -> int | None:
    """As `_launch`, in a job that was started from outside. Ranks but 0 get None."""
    os.environ.update(launcher.ONE_THREAD)
    from threadpoolctl import threadpool_limits

    from fedsim.study.mpi_main import carry_out, fingerprints

    # A script may have loaded its BLAS before the variables above were set.
    with threadpool_limits(1):
        report = carry_out(request, listener, fingerprints(request), ranks)
    return None if report is None else report.signal


def submit(request: Request, ranks: int | None, listener: Listener) -> bool:
    """Raises if a signal stopped the job. False on ranks but 0 of a job started from outside, which have no results."""
    if outer_launch() is not None:
        signal = _join(request, ranks, listener)
    elif ranks is None:
        signal = _launch(replace(request, chooses_ranks=True), _default_ranks(request.study), listener)
    elif 2 <= ranks <= MAX_RANKS:
        signal = _launch(request, ranks, listener)
    else:
        raise InputError(f"ranks counts the server too, so it is from 2 to {MAX_RANKS}, not {ranks}")
    if signal:
        raise LaunchError(request.with_advice("interrupted."), 128 + signal)
    return signal is not None
