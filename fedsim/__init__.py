"""Distributed optimisation with compressed communication over real MPI, with every byte counted."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `fedsim --help` and worker ranks import only what they need.
_PUBLIC = {
    "run": "fedsim.api",
    "load": "fedsim.results.reading",
    "compressor": "fedsim.compressors.standalone",
    "InputError": "fedsim.core.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'fedsim' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)


def __dir__() -> list[str]:
    return sorted(_PUBLIC)
