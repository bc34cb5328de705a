"""One MPI job, as each of its ranks lives it."""

import faulthandler
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from fedsim.core import packing
from fedsim.core.errors import InputError, LaunchError
from fedsim.core.launched import launcher_rank, outer_launch
from fedsim.launch import advice
from fedsim.launch.signals import CAUSES, STOP_SIGNALS, Interrupted, Interruption, handling
from fedsim.planning.spec import DEADLINE_SECONDS
from fedsim.runtime.faults import Ending

if TYPE_CHECKING:
    from fedsim.runtime.job.leader import Session
    from fedsim.runtime.mpi.transport import Transport

_LEAST_START_SECONDS = 60


class JobReport(NamedTuple):
    """What rank 0 knows once the other ranks are done."""

    ledger: dict[str, Any]
    signal: int


class Introduction(NamedTuple):
    """What a rank says of itself when the job begins."""

    shared: dict[str, str]
    """What must be the same on all ranks, by name."""
    trouble: str = ""
    """Why it cannot take part."""
    host: str = ""
    folder: str = ""


def _refuse(error: Exception) -> NoReturn:
    """For what every rank finds for itself, before they can talk. Rank 0 says it."""
    if launcher_rank():
        sys.exit(0)
    raise error


def _wait_for_all_ranks_to_start(seconds: float) -> "Transport":
    try:
        from fedsim.runtime.mpi.transport import Transport, description, library
    except LaunchError as error:
        if CAUSES in os.environ:
            _refuse(error)
        raise  # Perhaps this host alone lacks the library.

    mismatch = InputError(advice.wrong_launcher(library(), description(), by_fedsim=CAUSES in os.environ))
    # It would crash as it starts.
    if "PMIX_RANK" in os.environ and "MPI_LOCALRANKID" not in os.environ and advice.lacks_pmix(description()):
        _refuse(mismatch)
    # No Python code runs while MPI starts. At the deadline, this prints a traceback with this function's name.
    faulthandler.dump_traceback_later(seconds, exit=True, file=2)
    transport = Transport()
    faulthandler.cancel_dump_traceback_later()
    # Under another library's launcher, each rank finds itself alone.
    if transport.size == 1:
        launch = outer_launch()
        if launch is None or launch.size is None:
            _refuse(InputError(f"fedsim needs at least 2 ranks, as in -n 2. If you asked for more, {mismatch}"))
        _refuse(mismatch)
    return transport


def _check_agreement(ranks: list[Introduction]) -> None:
    for rank, other in enumerate(ranks):
        if other.trouble:
            everyone = all(each.trouble == other.trouble for each in ranks)
            raise InputError(other.trouble if everyone else f"rank {rank} on {other.host}: {other.trouble}")
    for rank, other in enumerate(ranks):
        for name, own in ranks[0].shared.items():
            if other.shared.get(name) != own:
                raise InputError(
                    f"{name} differs between ranks: {own} on rank 0, and {other.shared.get(name)} on rank {rank} "
                    f"({other.host}). Give every rank the same environment, study file and flags."
                )


def _gather_ledger(transport: "Transport") -> dict[str, Any]:
    """Each rank's counts, which include the message that carries them."""
    counts = np.array(list(transport.sent_bytes.values()), np.int64)
    if transport.rank:
        counts[list(transport.sent_bytes).index("control")] += len(packing.pack(counts))
        transport.send_value(0, counts, "control")
    else:
        counts += sum(transport.receive_value(rank) for rank in range(1, transport.size))
    by_purpose = dict(zip(transport.sent_bytes, counts.tolist(), strict=True))
    return {"mpi_bytes": sum(by_purpose.values()), "by_purpose": by_purpose, "ranks": transport.size}


@contextmanager
def _joined(
    interruption: Interruption, deadline_seconds: float, with_advice: Callable[[str], str]
) -> Iterator[tuple["Transport", dict[int, str]]]:
    """The transport, and a table for the ranks' host names. An error in the block ends every rank."""
    with handling(STOP_SIGNALS, interruption.note):
        transport = _wait_for_all_ranks_to_start(max(deadline_seconds, _LEAST_START_SECONDS))
        ending = Ending(transport, with_advice)
        # Again, since Intel MPI takes SIGUSR1 as it starts, and under srun then fails on that signal.
        # Overflow is how a run diverges, and is recorded as that.
        with handling(STOP_SIGNALS, interruption.note), ending.on_error(), np.errstate(all="ignore"):
            from fedsim.runtime.mpi.watchdog import Watchdog

            watchdog = Watchdog(transport, ending, interruption, deadline_seconds)
            yield transport, watchdog.hosts
            watchdog.close()
            transport.close()


def take_part(
    lead: Callable[["Session"], None],
    own: Introduction,
    interruption: Interruption,
    deadline_seconds: float = DEADLINE_SECONDS,
    with_advice: Callable[[str], str] = str,
) -> JobReport | None:
    """Rank 0 calls `lead` and gets the report, while the others serve it.

    An `InputError` between runs is raised on rank 0 once the others have left. Any other error ends the job,
    and `with_advice` adds to its cause what the user can do.
    """
    own = own._replace(host=socket.gethostname(), folder=str(Path.cwd()))
    refusal = None
    with _joined(interruption, deadline_seconds, with_advice) as (transport, hosts):
        if transport.rank:
            transport.send_value(0, own, "control")
            from fedsim.runtime.job.follower import serve

            serve(transport, interruption)
        else:
            from fedsim.runtime.job.leader import Session

            ranks = [own, *(Introduction(*transport.receive_value(rank)) for rank in range(1, transport.size))]
            hosts.update(enumerate(rank.host for rank in ranks))
            session = Session(transport, list(range(1, transport.size)), interruption)
            session.on_other_hosts = {rank for rank, other in enumerate(ranks) if other.host != own.host}
            places = {(other.host, other.folder): rank for rank, other in reversed(list(enumerate(ranks)))}
            session.elsewhere = {rank: host for (host, _), rank in places.items() if rank}
            try:
                with suppress(Interrupted):
                    _check_agreement(ranks)
                    lead(session)
            except InputError as error:
                if session.running:
                    raise
                refusal = error
            session.close()
        ledger = _gather_ledger(transport)
    if refusal:
        raise refusal
    return None if transport.rank else JobReport(ledger, interruption.signal)
