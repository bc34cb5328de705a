"""The lines of a data file, which may be compressed."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from fedsim.core.errors import InputError
from fedsim.data.limits import max_bytes

OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_LONGEST_LINE = 2**28


def lines(path: Path, encoding: str) -> Iterator[str]:
    opener = OPENERS.get(path.suffix.lower(), open)
    allowance = limit = max_bytes()
    try:
        with opener(path, "rt", encoding=encoding) as file:
            line = file.readline(_LONGEST_LINE).removeprefix("\ufeff")
            if line.startswith("version https://git-lfs"):
                raise InputError(f"{path} is a Git LFS pointer and not the data. Fetch it with `git lfs pull`.")
            if line.lstrip().lower().startswith(("<!doctype html", "<html")):
                raise InputError(f"{path} is a web page and not the data. Download the raw file.")
            while line:
                if (allowance := allowance - len(line)) < 0 or len(line) == _LONGEST_LINE:
                    raise InputError(
                        f"{path} is too large. The limits are {_LONGEST_LINE:,} characters a line, "
                        f"and a third of this machine's memory in all: {limit / 1e9:.1f} GB"
                    )
                if "\0" in line:
                    raise InputError(f"{path} holds NUL bytes: it is damaged, not text, or needs encoding = 'utf-16'")
                yield line
                line = file.readline(_LONGEST_LINE)
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Save it as UTF-8 or set `encoding`, as in 'utf-16' or 'cp1252'. "
            "If it is compressed, its name must end in .gz, .bz2 or .xz."
        ) from None
    except LookupError:
        raise InputError(f"there is no text encoding '{encoding}'") from None
    except EOFError:
        raise InputError(f"{path} is cut short: its compressed data ends too soon") from None
    except (OSError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {error}") from None
