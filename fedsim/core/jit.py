"""Numba as fedsim uses it: cached on disk, no threads of its own, no fastmath."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from fedsim.core.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    dispatcher = numba.njit(error_model="numpy", nogil=True)(function)
    KernelCache(function).attach(dispatcher)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)(function))


def borrowing(function: Function) -> Function:
    """`inline` for a function that allocates nothing. It skips the counting of references, which costs 10 ns a call."""
    compiled = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, _nrt=False)(function)
    return cast(Function, compiled)
