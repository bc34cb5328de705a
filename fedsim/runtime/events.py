"""What rank 0 tells the launching process. Under mpiexec only whole lines get through, and to no terminal."""

import json
import sys
from collections.abc import Callable
from typing import Any

Event = dict[str, Any]
Listener = Callable[[Event], None]

_MARK = "\x1efedsim "


def emit(event: Event) -> None:
    sys.stdout.write(f"{_MARK}{json.dumps(event)}\n")
    sys.stdout.flush()


def events_in(line: str) -> list[Event]:
    """A line of the job's output as events. What a user's own code prints is an "output" event."""
    text, mark, event = line.removesuffix("\n").partition(_MARK)
    printed = [{"event": "output", "text": text}] if text or not mark else []
    return [*printed, json.loads(event)] if mark else printed
