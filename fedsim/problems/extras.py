"""What a problem needs from outside fedsim: an extra's libraries, and functions in the user's files."""

import shlex
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fedsim.core.errors import InputError, unknown
from fedsim.core.plugins import load_file


def require(extra: str, *libraries: str) -> None:
    """Refuse, with the command that mends it, if one of the extra's libraries is not installed."""
    if missing := [library for library in libraries if find_spec(library) is None]:
        raise InputError(
            f"this needs {' and '.join(missing)}, from the '{extra}' extra. In fedsim's source folder, run: "
            f"{shlex.quote(sys.executable)} -m pip install -e '.[{extra}]'"
        )


def users_function(reference: str) -> Callable[..., Any]:
    """The function or class that "file.py:name" points to."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"expected a function or class, as in 'my_file.py:name', not '{reference}'")
    found = {key: value for key, value in vars(load_file(Path(file).resolve())).items() if callable(value)}
    if name not in found:
        raise unknown(f"function of {file}", name, found)
    return found[name]  # type: ignore[no-any-return]
