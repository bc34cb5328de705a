"""One MPI job, as each of its ranks lives it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fedsim.core import packing
from fedsim.core.errors import InputError
from fedsim.runtime import worker
from fedsim.runtime.faults import Interruption, ending_the_job_on_error
from fedsim.runtime.launcher import launcher_size
from fedsim.runtime.session import Session
from fedsim.runtime.transport import PURPOSES, Transport


class JobReport(NamedTuple):
    """What rank 0 knows once the other ranks are done."""

    ledger: dict[str, Any]
    signal: int


def _check_world(transport: Transport) -> None:
    if (started := launcher_size()) not in (None, transport.size):
        raise InputError(
            f"the launcher started {started} ranks, but MPI sees {transport.size}: it belongs to another MPI "
            "library. Use the mpiexec beside this Python, or run fedsim without one."
        )
    if transport.size < 2:
        raise InputError("fedsim needs at least 2 ranks: a server and one for the workers")


def _gather_ledger(transport: Transport) -> dict[str, Any]:
    """Each rank's counts, which include the message that carries them."""
    counts = np.array([transport.sent_bytes[purpose] for purpose in PURPOSES], np.int64)
    if transport.rank:
        counts[PURPOSES.index("control")] += len(packing.pack(counts))
        transport.send_value(0, counts, "control")
    else:
        counts += sum(transport.receive_value(rank) for rank in range(1, transport.size))
    transport.flush()
    by_purpose = dict(zip(PURPOSES, counts.tolist(), strict=True))
    return {"mpi_bytes": sum(by_purpose.values()), "by_purpose": by_purpose, "ranks": transport.size}


def take_part(lead: Callable[[Session], None], transport: Transport | None = None) -> JobReport | None:
    """Rank 0 calls `lead` and gets the report, while the others serve it.

    An `InputError` between runs is raised on rank 0 once the others have left. Any other error ends the job.
    """
    transport = transport or Transport()
    _check_world(transport)
    interruption = Interruption()
    refusal = None
    # Overflow is how a run diverges, and is recorded as that.
    with ending_the_job_on_error(transport), np.errstate(all="ignore"):
        if transport.rank:
            worker.serve(transport, 0)
        else:
            session = Session(transport, list(range(1, transport.size)), interruption)
            try:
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
