"""Fingerprints of what a run is made from: the software, the user's own code and the data files."""

import ast
import hashlib
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

import fedsim
from fedsim.core.notation import Call, parse


def file_digest(path: str | Path) -> str | None:
    """None if this rank cannot see the file."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def software() -> dict[str, str]:
    """The versions that decide a run's bits. Two checkouts can share a number, so fedsim's source counts too."""
    source = hashlib.sha256()
    for path in sorted(Path(fedsim.__file__).parent.rglob("*.py")):
        source.update(path.read_bytes())
    return {
        "fedsim": f"{fedsim.__version__} (source {source.hexdigest()[:8]})",
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "NumPy": np.__version__,
        "Numba": numba.__version__,
    }


def _names(value: Any) -> Iterator[str]:
    match value:
        case Call(name=name, options=options, items=items):
            yield name
            yield from _names([*options.values(), *(items or ())])
        case list():
            for item in value:
                yield from _names(item)
        case str() if ".py:" in value:
            yield from [value] if (parsed := parse(value)) == value else _names(parsed)


@cache
def _source(path: Path) -> tuple[str, list[str]]:
    """A Python file's digest, and the top-level modules that it imports."""
    text = path.read_bytes()
    nodes = list(ast.walk(ast.parse(text)))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return hashlib.sha256(text).hexdigest(), modules


def plugin_files(names: list[str], options: list[Any]) -> dict[str, str]:
    """Digests of the files that these names and options point to, and of the files beside them that they import."""
    files = [Path(name.rpartition(":")[0]) for name in [*names, *_names(options)] if ".py:" in name]
    found: dict[str, str] = {}
    for file in files:
        if str(file) not in found and file.is_file():
            found[str(file)], modules = _source(file.resolve())
            files += [file.parent / f"{module.replace('.', '/')}.py" for module in modules]
    return found


def data_files(problem: Mapping[str, Any]) -> list[str]:
    named = (value for key, value in problem.items() if key.endswith("data") and isinstance(value, str))
    return [path for path in named if Path(path).is_file()]
