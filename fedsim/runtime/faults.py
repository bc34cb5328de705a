"""Ending well: on a signal with a checkpoint, and on an error with its cause."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

from fedsim.core.errors import InputError, LaunchError, PayloadError, ProtocolError
from fedsim.core.plugins import explain

if TYPE_CHECKING:
    from fedsim.runtime.protocol import LinkEnd
    from fedsim.runtime.transport import Transport

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)
RESUME = "The same command, without --overwrite, resumes from the last checkpoint."
CAUSES = "FEDSIM_CAUSES"
"""Names the folder where the process that launched the job looks for the cause of its failure."""


@contextmanager
def handling(numbers: tuple[int, ...], handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Handle these signals within the block. Only the main thread can, and nohup's choice stands."""
    before = {
        number: signal.signal(number, handler)
        for number in numbers
        if threading.current_thread() is threading.main_thread()
        and not (number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN)
    }
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier or signal.SIG_DFL)


class Interrupted(BaseException):
    """A stop signal came while there was nothing to save."""


class Interruption:
    """Remembers a stop signal, so that the server can act on it between rounds."""

    def __init__(self) -> None:
        self.signal = 0
        self._at_once = False

    def note(self, number: int, frame: FrameType | None = None) -> None:
        self.signal = self.signal or number
        if self._at_once:
            self._at_once = False
            raise Interrupted

    def pass_on(self, number: int) -> None:
        """From another thread."""
        self.signal = self.signal or number
        if self._at_once and signal.getsignal(signal.SIGUSR1) == self.note:
            os.kill(os.getpid(), signal.SIGUSR1)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Within the block a signal raises `Interrupted`. It is for long work that sends and stores nothing."""
        self._at_once = True
        try:
            if self.signal:
                raise Interrupted
            yield
        finally:
            self._at_once = False


@contextmanager
def naming_the_round(label: str, link: "LinkEnd") -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        where = f"run '{label}', " + (f"round {link.round}" if link.round >= 0 else "before round 0")
        if isinstance(error, ProtocolError | PayloadError):
            raise ProtocolError(f"{where}: the server's and the workers' sides disagree: {error}") from error
        error.add_note(f"in {where}")
        raise


def end_the_job(transport: "Transport", cause: str, status: int = 1) -> NoReturn:
    """Left alone, a rank that fails would hang the others."""
    try:
        # Whole or not at all, since the first abort ends the other ranks wherever they are.
        draft = Path(os.environ[CAUSES], f"{transport.rank}.part")
        draft.write_text(cause)
        draft.rename(draft.with_suffix(f".cause{status}"))
    except (KeyError, OSError):
        print(f"error: {cause}" + ("" if status == 2 else f"\n{RESUME}"), file=sys.stderr, flush=True)
        time.sleep(0.1)  # mpiexec drops output that it has not read when the abort arrives
    finally:
        transport.abort(status)


@contextmanager
def ending_the_job_on_error(transport: "Transport") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        end_the_job(transport, " ".join([str(error), *(f"({note})" for note in getattr(error, "__notes__", ()))]), 2)
    except LaunchError as error:
        end_the_job(transport, str(error))
    except BaseException as error:
        end_the_job(transport, f"rank {transport.rank} failed:\n{explain(error) or traceback.format_exc().rstrip()}")
