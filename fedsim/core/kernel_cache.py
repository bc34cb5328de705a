"""Compiled kernels on disk, safe for ranks that share a home folder, with or without file locks.

Numba's own cache numbers its files in an index, which ranks that start together mix up. Here a file is named by what
it was compiled from, appears whole or not at all, and is compiled again if it is damaged.
"""

import hashlib
import inspect
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, serialize
from numba.extending import is_jitted

from fedsim.core.launched import launcher_rank

_SHARED_SOURCES = ("core/jit.py", "core/randomness.py", "wire/bits.py")
"""What nearly every kernel is made of. Other files are found through the compiled functions that it can see."""
_CHECKSUM_BYTES = 32
_LONGEST_COMPILATION_SECONDS = 300


def cache_folder() -> Path:
    return Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("fedsim")) / "kernels"


@cache
def _digest(source: Path) -> str:
    return hashlib.sha256(source.read_bytes()).hexdigest()


def _borrowed_sources(function: Callable[..., Any]) -> set[Path]:
    """The files of the compiled functions that this one's module imports, and of theirs."""
    found: set[Path] = set()
    waiting = [function]
    while waiting:
        reached = waiting.pop()
        if (source := Path(inspect.getfile(reached))) not in found:
            found.add(source)
            waiting += (value.py_func for value in reached.__globals__.values() if is_jitted(value))
    return found


@cache
def _say_once(reason: str | None) -> None:
    if launcher_rank() == 0:
        print(
            f"Compiled kernels cannot be kept in {cache_folder()} ({reason}), so every start is slow. "
            "Set NUMBA_CACHE_DIR to a folder that you can write to.",
            file=sys.stderr,
        )


@contextmanager
def _turn(path: Path) -> Iterator[None]:
    """Lets one process compile while the rest wait to load. Where locks are refused, each compiles for itself."""
    with ExitStack() as held:
        with suppress(OSError):
            if not path.exists():
                from filelock import FileLock

                lock = FileLock(path.with_suffix(".lock"), _LONGEST_COMPILATION_SECONDS, fallback_to_soft=False)
                held.enter_context(lock)
        yield


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """What a Numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        package = Path(__file__).parents[1]
        sources = [Path(inspect.getfile(function)), *(package / name for name in _SHARED_SOURCES)]
        sources += sorted(_borrowed_sources(function) - set(sources))
        self._name = function.__name__
        self._origin = (
            [_digest(source) for source in sources],
            (function.__module__, function.__qualname__, function.__code__.co_firstlineno),
            [serialize.dumps(cell.cell_contents) for cell in function.__closure__ or ()],
            (sys.implementation.cache_tag, numba.__version__, numba.config.BOUNDSCHECK),
        )

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = repr((self._origin, [str(argument) for argument in signature], codegen.magic_tuple()))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return compiler.CompileResult._rebuild(context, *serialize.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            return  # It holds this process's addresses.
        payload = serialize.dumps(compiled._reduce())
        path = self._path(signature, compiled.codegen)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
        except OSError as error:
            _say_once(error.strerror)
            with suppress(OSError):
                draft.unlink()

    def attach(self, dispatcher: Any) -> None:
        compile_signature = dispatcher.compile

        def compile_in_turn(signature: Any) -> Any:
            with _turn(self._path(signature, dispatcher.targetctx.codegen())):
                return compile_signature(signature)

        dispatcher._cache = self
        dispatcher.compile = compile_in_turn
