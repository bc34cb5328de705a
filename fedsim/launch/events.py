"""What rank 0 tells the launching process. Under mpiexec only whole lines get through, and to no terminal."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Event = dict[str, Any]
Listener = Callable[[Event], None]

COMPILING: Event = {
    "event": "notice",
    "text": "Compiling kernels for this machine. That takes some seconds, and later runs reuse them.",
}
_MARK = "\x1efedsim "


def emit(event: Event) -> None:
    sys.stdout.write(f"{_MARK}{json.dumps(event)}\n")
    sys.stdout.flush()


@contextmanager
def telling_of_compilation(listener: Listener) -> Iterator[None]:
    """Say why a first run is slow to start. Numba's event comes only when its cache has no answer."""
    from numba.core import event as numba_events

    class Once(numba_events.Listener):  # type: ignore[misc]
        told = False

        def on_start(self, event: Any) -> None:
            if not self.told:
                self.told = True
                listener(COMPILING)

        def on_end(self, event: Any) -> None:
            pass

    with numba_events.install_listener("numba:compile", Once()):
        yield


def events_in(line: str) -> list[Event]:
    """A line of the job's output as events. What a user's own code prints is an "output" event."""
    text, mark, event = line.removesuffix("\n").partition(_MARK)
    printed = [{"event": "output", "text": text}] if text or not mark else []
    return [*printed, json.loads(event)] if mark else printed
