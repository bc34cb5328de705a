"""Fingerprints of what a run is made from: the software, the user's own code and the data files."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

import fedsim
from fedsim.core import imports
from fedsim.core.errors import InputError
from fedsim.core.notation import Call, parse
from fedsim.planning.spec import DATA_KEYS

_IMPORTERS = ("import_module", "__import__")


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


def _imported(node: ast.AST) -> list[str]:
    """The modules that a statement or call may import. Dots lead a relative one, and * stands for a computed part."""
    match node:
        case ast.Import(names=aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module=module, names=aliases, level=level):
            package = "." * level + (f"{module}." if module else "")
            return [package + alias.name for alias in aliases]
        case ast.Call(func=function, args=[name, *_]) if ast.unparse(function).endswith(_IMPORTERS):
            parts = name.values if isinstance(name, ast.JoinedStr) else [name]
            return ["".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in parts)]
    return []


@cache
def _source(path: Path) -> tuple[str, list[str]]:
    """A Python file's digest, and the modules that it imports."""
    text = path.read_bytes()
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):
        nodes = []  # the import says so, if it ever happens
    return hashlib.sha256(text).hexdigest(), [module for node in nodes for module in _imported(node)]


def _module_files(root: Path, module: str) -> Iterator[Path]:
    """The files under `root` that importing `module` runs: its own, and its packages'."""
    parts = [re.sub(r"\*+", "*", part) for part in module.split(".") if re.fullmatch(r"[\w*]+", part)]
    for depth in range(1, len(parts) + 1):
        stem = "/".join(parts[:depth])
        yield from sorted([*root.glob(f"{stem}.py"), *root.glob(f"{stem}/__init__.py")])


def _own_imports(file: Path, modules: list[str], folder: Path) -> Iterator[Path]:
    """The files from the plug-in's `folder` that one of its files imports."""
    for module in modules:
        if level := len(module) - len(module.lstrip(".")):
            yield from _module_files(file.parents[min(level, len(file.parents)) - 1], module)
            continue
        top = module.partition(".")[0]
        for root in imports.roots(folder.resolve()):
            found = list(_module_files(folder / root, module))
            if found and (other := imports.rival(top, found[0])):
                raise InputError(f"{file} imports {top}, which would be {other} and not {found[0]}. Rename one.")
            # A checkout of fedsim beside a plug-in is not that plug-in's code.
            yield from found if top != "fedsim" else ()


@cache
def _with_imports(plugin: Path, working_folder: Path) -> dict[str, str]:
    files = [plugin]
    found: dict[str, str] = {}
    for file in files:
        if str(file) not in found and file.is_file():
            found[str(file)], modules = _source(file.resolve())
            files += _own_imports(file, modules, plugin.resolve().parent if plugin.is_symlink() else plugin.parent)
    return found


def plugin_files(names: list[str], options: list[Any]) -> dict[str, str]:
    """Digests of the files that these names and options point to, and of those that they import from their folders."""
    plugins = [Path(name.rpartition(":")[0]) for name in [*names, *_names(options)] if ".py:" in name]
    return {file: digest for plugin in plugins for file, digest in _with_imports(plugin, Path.cwd()).items()}


def data_files(problem: Mapping[str, Any]) -> list[str]:
    named = (value for key, value in problem.items() if key in DATA_KEYS and isinstance(value, str))
    return [path for path in named if Path(path).is_file()]
