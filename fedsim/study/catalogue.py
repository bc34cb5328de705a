"""Everything that a study can name, with a line on each."""

import inspect

from fedsim.compressors.base import Compressor
from fedsim.core.components import Component
from fedsim.data.partitions import Partition
from fedsim.data.sources import data_sets
from fedsim.methods.base import Method
from fedsim.methods.parts.optimizers import Optimizer
from fedsim.problems.base import Problem
from fedsim.problems.local_optimizers import LocalOptimizer
from fedsim.problems.prox import Domain
from fedsim.study.files import bundled_studies


def _first_line(text: str | None) -> str:
    return (text or "").partition("\n")[0].lstrip("# ")


def _family(base: type[Component]) -> dict[str, str]:
    return {name: _first_line(inspect.getdoc(base.find(name))) for name in base.names}


def catalogue() -> dict[str, dict[str, str]]:
    return {
        "Methods": _family(Method),
        "Optimizers": _family(Optimizer),
        "Local optimizers": _family(LocalOptimizer),
        "Compressors": _family(Compressor),
        "Problems": _family(Problem),
        "Domains": _family(Domain),
        "Partitions": _family(Partition),
        "Data sets": data_sets(),
        "Bundled studies": {name: _first_line(path.read_text("utf-8")) for name, path in bundled_studies().items()},
    }
