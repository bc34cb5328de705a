"""The errors that fedsim reports to its users."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The command prints the message alone and exits with status 2."""


class PayloadError(ValueError):
    """Bytes that are not a message of the codec asked to decode them."""


class ProtocolError(RuntimeError):
    """The server's and the workers' sides of a round disagree on what is sent."""


class LaunchError(RuntimeError):
    """The MPI job failed or was interrupted."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    choices = sorted(known)
    likeness = {choice: difflib.SequenceMatcher(None, choice.lower(), name.lower()).ratio() for choice in choices}
    best = max([0.6, *likeness.values()])
    nearest = " or ".join(f"'{choice}'" for choice in choices if likeness[choice] == best)
    hint = f"Did you mean {nearest}?" if nearest else f"Choose from: {', '.join(choices) or 'none'}."
    return InputError(f"unknown {kind} '{name}'. {hint}")


@contextmanager
def located(where: str) -> Iterator[None]:
    """Say where in the input an `InputError` arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


@contextmanager
def within_memory() -> Iterator[None]:
    """An allocation that fails is no bug, and trying again would not help."""
    try:
        yield
    except MemoryError as error:
        advice = "Use fewer workers or workers_per_round, a smaller model, less data, or more memory."
        raise InputError(f"out of memory ({str(error) or 'a limit was reached'}). {advice}") from None
