"""Distributed optimisation with compressed communication over real MPI, with every byte counted."""

from importlib import import_module
from typing import Any

from fedsim.core.launched import end_the_job_on_uncaught_errors

__version__ = "0.1.0"

end_the_job_on_uncaught_errors()

# Loaded on first use, so that `fedsim --help` and worker ranks import only what they need.
_PUBLIC = {
    "api": ("run", "tune"),
    "results.reading": ("load", "Results", "Run"),
    "report.writing": ("write_report",),
    "trained": ("render", "evaluate", "trained_module"),
    "compressors.standalone": ("compressor",),
    "core.errors": ("InputError", "LaunchError", "PayloadError"),
    "core.components": ("Count", "Fraction", "NonNegative", "Positive"),
    "core.state": ("PerWorker", "Shared"),
    "core.space": ("Space",),
    "links": ("ServerLink", "WorkerLinks"),
    "methods.base": ("Method", "WorkerState", "ServerState", "Bound", "AUTO", "FLOAT32"),
    "methods.descent": ("Descent", "DescentState"),
    "compressors.base": ("Compressor",),
    "compressors.vector": ("VectorCompressor",),
    "compressors.codec": ("Codec", "Contractive", "Exact", "Unbiased"),
    "problems.base": ("Problem", "Instance", "Oracle", "Coordinator"),
    "problems.simple": ("SimpleProblem",),
    "problems.facts": ("Facts",),
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("fedsim.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'fedsim' has no attribute {name!r}")
    return getattr(import_module(f"fedsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "testing"]
