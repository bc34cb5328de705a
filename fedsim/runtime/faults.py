"""Ending the job on an error, with its cause."""

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from fedsim.core.errors import InputError, LaunchError, PayloadError, ProtocolError
from fedsim.core.plugins import explain
from fedsim.launch.signals import CAUSES, RESUME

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
