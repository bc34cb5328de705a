"""Stop signals, which a run answers with a checkpoint."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)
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
