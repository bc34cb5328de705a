"""Users' text in files and messages."""

import re
from typing import Any

_MARK = "'"
_PLUGINS_FOLDER = re.compile(r"""(?<![^=\[ ])/(?:[^=\["':]*/)?(?=[^/:]*\.py:)""")
_MOST_NAMES = 5


def shareable(value: Any) -> Any:
    """Without the absolute folders of plug-ins, which fedsim puts before a class that Python code or a search gave."""
    return _PLUGINS_FOLDER.sub("", value) if isinstance(value, str) else value


def some_of(labels: list[str]) -> str:
    more = f" and {len(labels) - _MOST_NAMES:,} more" if len(labels) > _MOST_NAMES else ""
    return ", ".join(map(repr, labels[:_MOST_NAMES])) + more


def left_out(labels: list[str]) -> str:
    return f"In the folder, but not in this study: {some_of(labels)}. `fedsim report --all-runs` includes such runs."


def to_cell(value: Any) -> Any:
    """Text that starts like a formula gets the apostrophe with which spreadsheets mark text. So does the mark."""
    if not isinstance(value, str):
        return value
    # CSV has no way to hold NUL: readers cut the cell there, or take the file for binary.
    text = value.replace("\0", r"\x00")
    return _MARK + text if text.lstrip().startswith(("=", "+", "-", "@", _MARK)) else text


def from_cell(value: Any) -> Any:
    return value.removeprefix(_MARK) if isinstance(value, str) else value
