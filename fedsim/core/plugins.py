"""Users' own files: importing them, and saying what is wrong with them in their own terms."""

import dataclasses
import inspect
import sys
import traceback
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import FrameType, ModuleType

from fedsim.core import imports
from fedsim.core.errors import InputError, ProtocolError

_DECORATOR = "@dataclass(frozen=True, kw_only=True)"
_LINKS = ("uplink", "downlink")
_loaded: dict[Path, ModuleType] = {}


def file_of(frame: FrameType) -> str | None:
    """The plug-in whose code this frame runs, if any does. Only such a module is named by its path."""
    name = str(frame.f_globals.get("__name__"))
    return name if name.endswith(".py") else None


def _own_lines(error: BaseException) -> str:
    frames = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if file_of(frame)]
    return "".join(traceback.StackSummary.extract(frames).format())


def explain(error: BaseException) -> str | None:
    """An error with only the plug-ins' lines of its traceback. None if it is not known to be a plug-in's."""
    if isinstance(error, ProtocolError):
        return f"{error}\n{_own_lines(error.__cause__ or error)}".rstrip()
    if lines := _own_lines(error):
        return (lines + "".join(traceback.format_exception_only(error))).rstrip()
    return None


def load_file(path: Path) -> ModuleType:
    """A plug-in's file, which is run once. From now on, imports find the modules beside it first."""
    if path not in _loaded or not imports.in_use(path.parent):
        with imports.using(path.parent):
            _loaded[path] = _loaded.get(path) or _execute(path)
    return _loaded[path]


def _execute(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    # Named by its path, so that `Component.call` spells its classes as a study does.
    spec = spec_from_file_location(str(path), path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except InputError:
        raise
    except Exception as error:
        cause = explain(error) or "".join(traceback.format_exception_only(error)).rstrip()
        hint = f"\nUse {_DECORATOR}." if "frozen" in str(error) else ""
        raise InputError(f"cannot import {path.name}:\n{cause}{hint}") from None
    return module


def check_class(cls: type) -> None:
    """Refuse the slips that would otherwise fail far from their cause, or be silently ignored."""
    name, own = cls.__name__, vars(cls)
    if inspect.isabstract(cls):
        raise InputError(f"{name} needs the method(s) {', '.join(sorted(own['__abstractmethods__']))}")
    hints = inspect.get_annotations(cls)
    if "__dataclass_fields__" not in own:
        if any("ClassVar" not in str(hint) for hint in hints.values()):
            raise InputError(f"{name} has options, so put {_DECORATOR} above it")
    elif not own["__dataclass_params__"].frozen:
        raise InputError(f"options cannot change in a run, so put {_DECORATOR} above {name}")
    options = {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for key in sorted(own.keys() & (options | set(_LINKS)) - hints.keys()):
        raise InputError(f"{name}.{key} is not an option until it has a type. Write `{key}: <type> = …`.")
    for key in _LINKS:
        if hints.get(key) in (str, "str"):
            raise InputError(f"annotate {name}.{key} as fedsim.Contractive, fedsim.Unbiased or fedsim.Exact")
