"""Text in a CSV cell, which a spreadsheet must not take for a formula."""

from typing import Any

_MARK = "'"


def to_cell(value: Any) -> Any:
    """Text that starts like a formula gets the apostrophe with which spreadsheets mark text. So does the mark."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@", _MARK))
    return _MARK + value if risky else value


def from_cell(value: Any) -> Any:
    return value.removeprefix(_MARK) if isinstance(value, str) else value
