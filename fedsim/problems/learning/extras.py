"""Libraries that only an extra installs."""

import shlex
import sys
from importlib.util import find_spec

from fedsim.core.errors import InputError


def require(extra: str, *libraries: str) -> None:
    """Refuse, with the command that mends it, if one of the extra's libraries is not installed."""
    if missing := [library for library in libraries if find_spec(library) is None]:
        raise InputError(
            f"this needs {' and '.join(missing)}, from the '{extra}' extra. In fedsim's source folder, run: "
            f"{shlex.quote(sys.executable)} -m pip install -e '.[{extra}]'"
        )
