"""Writing and removing only fedsim's own files.

A folder's `.fedsim-files` lists the SHA-256 of all that fedsim has written there. A file is fedsim's while its content
is listed under its name. Lines are only added, each before its file appears, so that neither a kill nor a second
writer can make fedsim's file look like another's.
"""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote

from fedsim.core.errors import InputError
from fedsim.core.files import replacing
from fedsim.results import layout, signatures

_HEADING = b"# What fedsim wrote here, and so may replace."


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _listed(path: Path) -> set[str]:
    """The digests of all that was written under this name."""
    manifest = path.with_name(layout.MANIFEST)
    if not os.path.lexists(manifest):
        return set()
    if manifest.is_symlink() or not _HEADING.startswith((text := manifest.read_bytes())[: len(_HEADING)]):
        raise InputError(f"{manifest} is in the way, and fedsim did not write it. Move it.")
    name = quote(os.fsencode(path.name))
    lines = (line.partition("  ") for line in text.decode(errors="replace").splitlines())
    return {digest for digest, _, listed_name in lines if listed_name == name}


def _list(path: Path, content: Path) -> None:
    if (digest := _digest(content)) not in _listed(path):
        with path.with_name(layout.MANIFEST).open("ab") as manifest:
            heading = b"" if manifest.tell() else _HEADING
            manifest.write(heading + f"\n{digest}  {quote(os.fsencode(path.name))}".encode())
            manifest.flush()
            os.fsync(manifest.fileno())


def _objection(path: Path) -> str | None:
    """Why fedsim may not write or remove `path`, if it may not."""
    nearest = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
    if not nearest.is_dir():
        return f"{nearest} is in the way: it is not a folder"
    digests = _listed(path)
    if not os.path.lexists(path):
        return None
    if path.is_symlink():
        return f"{path} is in the way: it is a symbolic link"
    if digests and path.is_file():
        return None if _digest(path) in digests else f"{path} was changed since fedsim wrote it"
    if path.is_file() and signatures.match(path):
        return None
    return f"{path} is in the way, and fedsim did not write it"


def check(paths: Iterable[Path]) -> None:
    """Refuse unless each path is free or fedsim's. Call it with all that a command may touch, before it touches any."""
    try:
        objections = list(dict.fromkeys(filter(None, map(_objection, paths))))
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    if objections:
        more = [f"and {len(objections) - 5} more"] if len(objections) > 5 else []
        advice = f"Move or remove {'them' if len(objections) > 1 else 'it'}, or write elsewhere."
        raise InputError(";\n".join(objections[:5] + more) + f". {advice}")


def was_written(path: Path) -> bool:
    """Whether fedsim ever wrote a file of this name, whatever is there now."""
    return bool(_listed(path))


def was_changed(path: Path) -> bool:
    digests = _listed(path)
    return bool(digests) and path.is_file() and _digest(path) not in digests


def adopt(path: Path) -> None:
    """List a file that the caller has proven to be as fedsim wrote it."""
    _list(path, path)


def set_aside(path: Path) -> Path:
    """Free the name of a file that was once fedsim's, but may hold somebody's edits. Returns its new name."""
    names = (path.with_name(f"{path.name}.bak{number or ''}") for number in itertools.count())
    try:
        return path.rename(next(name for name in names if not os.path.lexists(name)))
    except OSError as error:
        raise InputError(f"cannot rename {path}: {error.strerror}") from None


def _unproven(path: Path) -> bool:
    """For a file that passed `check`: whether only its signature speaks for it. Nobody edits a checkpoint."""
    return path.exists() and path.name not in layout.CHECKPOINTS and not was_written(path)


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once the block has ended without an error."""
    check([path])
    with replacing(path) as file:
        yield file
        file.flush()
        if _unproven(path):
            set_aside(path)
        _list(path, Path(file.name))


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode())


def remove(paths: Iterable[Path]) -> None:
    """Remove those that are fedsim's, in this order, and leave the others."""
    try:
        for path in [path for path in paths if path.exists() and not _objection(path)]:
            if _unproven(path):
                set_aside(path)
            else:
                path.unlink()
    except OSError as error:
        raise InputError(f"cannot remove {error.filename}: {error.strerror}") from None
