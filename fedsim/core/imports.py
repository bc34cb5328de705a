"""Giving each plug-in the modules of its own folder, though another folder has some of the same names.

Python has one table of modules. So the folder in use goes before the other plug-ins' on the path, and theirs are taken
out of the table where the names clash. A run asks for its plug-ins as it begins, which serves later imports too.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType


def _top(name: str) -> str:
    return name.partition(".")[0]


class _Home:
    """A folder with plug-ins."""

    def __init__(self, folder: Path) -> None:
        self.paths = [] if str(folder) in sys.path else [str(folder)]
        """Its entries of `sys.path`: the folder, and those that its files have added."""
        self._strangers = set(map(_top, sys.modules))
        self._modules: dict[str, ModuleType] = {}

    def _holds(self, module: ModuleType) -> bool:
        spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
        # A folder without __init__.py has no origin, and is joined by its namesakes further down the path.
        place = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
        return bool(place and str(Path(place).parent) in self.paths)

    def step_back(self) -> None:
        """Take its modules out of the table, and its folders off the path."""
        tops = set(map(_top, sys.modules)) - self._strangers
        # A plug-in's own file is named by its path, and so clashes with none.
        own = {name for name in tops if name.isidentifier() and name in sys.modules and self._holds(sys.modules[name])}
        self._modules |= {name: sys.modules.pop(name) for name in list(sys.modules) if _top(name) in own}
        sys.path[:] = [path for path in sys.path if path not in self.paths]

    def step_in(self, taken: set[str]) -> set[str]:
        """Undo `step_back`, but for the names that are taken. Returns the names that it takes."""
        sys.path += [path for path in self.paths if path not in sys.path]
        sys.modules.update({name: module for name, module in self._modules.items() if _top(name) not in taken})
        offered = (entry for path in self.paths for pattern in ("*.py", "*/") for entry in Path(path).glob(pattern))
        return {*map(_top, self._modules), *(entry.stem for entry in offered)}


_homes: dict[Path, _Home] = {}
"""The one in use is the last."""


def in_use(folder: Path) -> bool:
    return next(reversed(_homes), None) == folder


@contextmanager
def using(folder: Path) -> Iterator[None]:
    """Within the block imports see no other plug-in's folder, and after it they see this one first."""
    for other in reversed(_homes.values()):
        other.step_back()
    home = _homes[folder] = _homes.pop(folder) if folder in _homes else _Home(folder)
    taken = home.step_in(set())
    before = list(sys.path)
    try:
        yield
    finally:
        home.paths += [path for path in sys.path if path not in before]
        taken |= home.step_in(set())
        for other in reversed(_homes.values()):
            if other is not home:
                taken |= other.step_in(taken)


def roots(folder: Path) -> list[Path]:
    """Where the plug-ins of `folder` find their own modules, relative to it."""
    added = (Path(path).resolve() for path in (_homes[folder].paths if folder in _homes else ()))
    return list(dict.fromkeys([Path(), *(path.relative_to(folder) for path in added if path.is_relative_to(folder))]))


def rival(name: str, file: Path) -> str | None:
    """Another of the user's files that `import name` would find before `file`, as one beside a script is."""
    theirs = {path for home in _homes.values() for path in home.paths}
    spec = PathFinder.find_spec(name, [path for path in sys.path if path not in theirs])
    if not (spec and spec.origin) or name in sys.stdlib_module_names or name == "fedsim":
        return None
    is_library = {"site-packages", "dist-packages"} & set(Path(spec.origin).parts)
    return None if is_library or Path(spec.origin).resolve() == file.resolve() else spec.origin
