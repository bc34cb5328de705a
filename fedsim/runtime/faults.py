"""Ending well: on a signal with a checkpoint, and on an error with its cause."""

import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from fedsim.core.errors import InputError, PayloadError, ProtocolError
from fedsim.runtime.protocol import LinkEnd
from fedsim.runtime.transport import Transport

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class Interruption:
    """Remembers a stop signal, so that the server can act on it between rounds."""

    def __init__(self) -> None:
        self.signal = 0
        for number in STOP_SIGNALS:
            signal.signal(number, self._note)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.signal = number


@contextmanager
def naming_the_round(label: str, link: LinkEnd) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        where = f"run '{label}', " + (f"round {link.round}" if link.round >= 0 else "before round 0")
        if isinstance(error, ProtocolError | PayloadError):
            raise ProtocolError(f"{where}: the server's and the workers' sides disagree: {error}") from error
        error.add_note(f"in {where}")
        raise


@contextmanager
def ending_the_job_on_error(transport: Transport) -> Iterator[None]:
    """Left alone, an exception on one rank would hang the others."""
    try:
        yield
    except BaseException as error:
        refused = isinstance(error, InputError)
        cause = f"error: {error}\n" if refused else f"rank {transport.rank} failed:\n{traceback.format_exc()}"
        sys.stderr.write(cause)
        sys.stderr.flush()
        time.sleep(0.1)  # mpiexec drops output that it has not read when the abort arrives
        transport.abort(2 if refused else 1)
