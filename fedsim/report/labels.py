"""Users' text, made fit to show."""

import re

_FOLDERS = re.compile(r"""(^|[=(\["']|, )/(?:(?:(?!,[\w.]+=|["']|\.py:)[^/])+/)+""")


def printable(text: str) -> str:
    """With its control characters spelt out, so that it can neither move a cursor nor break a file."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def without_folders(setting: str) -> str:
    """With each absolute path cut to its file's name. Records hold paths that nobody typed, or meant to share."""
    return _FOLDERS.sub(r"\1", setting)
