"""Numba as fedsim uses it: cached on disk, one thread, no fastmath."""

import fcntl
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])


def _cache_folder() -> Path:
    # Numba notices a change only in a kernel's own file, so the folder's name covers the files whose
    # functions are compiled into other files' kernels, and the switch for bounds checks.
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    package = Path(__file__).parents[1]
    for source in ("core/jit.py", "core/randomness.py", "wire/bits.py"):
        digest.update((package / source).read_bytes())
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_path("fedsim"))
    folder = root / f"kernels-{digest.hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


_CACHE = _cache_folder()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    users_cache, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_CACHE)
    dispatcher = numba.njit(cache=True, error_model="numpy")(function)
    numba.config.CACHE_DIR = users_cache
    compile_signature = dispatcher.compile
    lock = Path(dispatcher.stats.cache_path) / f"{function.__name__}.lock"

    def compile_alone(signature: Any) -> Any:
        # Ranks start together. In turn, one compiles and the rest load; at once, they can mix up the index.
        with lock.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            return compile_signature(signature)

    dispatcher.compile = compile_alone
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a function that only kernels call. If other files call it, list its file in `_cache_folder`."""
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)(function))
