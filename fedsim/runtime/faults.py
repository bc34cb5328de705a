"""Ending the job on an error, with its cause."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from fedsim.core.errors import InputError, LaunchError, PayloadError, ProtocolError, within_memory
from fedsim.core.plugins import explain
from fedsim.launch.signals import CAUSES

if TYPE_CHECKING:
    from fedsim.runtime.links.protocol import LinkEnd
    from fedsim.runtime.mpi.transport import Transport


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


class Ending:
    """Left alone, a rank that fails would hang the others."""

    def __init__(self, transport: "Transport", with_advice: Callable[[str], str]) -> None:
        self._transport = transport
        self._with_advice = with_advice

    def end_the_job(self, cause: str, status: int = 1) -> NoReturn:
        try:
            # Whole or not at all, since the first abort ends the other ranks wherever they are.
            draft = Path(os.environ[CAUSES], f"{self._transport.rank}.part")
            draft.write_text(cause)
            draft.rename(draft.with_suffix(f".cause{status}"))
        except (KeyError, OSError):
            print(f"error: {cause if status == 2 else self._with_advice(cause)}", file=sys.stderr, flush=True)
            time.sleep(0.1)  # mpiexec drops output that it has not read when the abort arrives
        finally:
            self._transport.abort(status)

    @contextmanager
    def on_error(self) -> Iterator[None]:
        try:
            with within_memory():
                yield
        except InputError as error:
            self.end_the_job(" ".join([str(error), *(f"({note})" for note in getattr(error, "__notes__", ()))]), 2)
        except LaunchError as error:
            self.end_the_job(str(error))
        except BaseException as error:
            account = explain(error) or traceback.format_exc().rstrip()
            self.end_the_job(f"rank {self._transport.rank} failed:\n{account}")
