"""A compressor fitted to a link: to its vectors, and to the class of operator that the method needs."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

import numpy as np

from fedsim.compressors.base import Compressor
from fedsim.compressors.form import Form, Role
from fedsim.core.arrays import Array
from fedsim.core.errors import InputError
from fedsim.core.notation import Call, listed, spell
from fedsim.core.space import Space

__all__ = ["Codec", "Contractive", "Exact", "Form", "Role", "Unbiased"]


class Codec:
    """What a method holds and hands to a link: a compressor for all workers, or one for each."""

    def __init__(self, description: Any, space: Space, role: Role = Role.ANY) -> None:
        each = listed(description)
        if each and len(each.items or ()) != space.workers:
            raise InputError(f"per_worker needs {space.workers} compressors, one a worker")
        compressors = [Compressor.create(item) for item in (each and each.items) or [description]]
        distinct = {compressor: Form(compressor, space, role) for compressor in dict.fromkeys(compressors)}
        self.space = space
        self.forms = [distinct[compressor] for compressor in compressors]
        self.uniform = len(distinct) == 1
        self.exact = all(compressor.exact for compressor in distinct)
        self.omegas = np.broadcast_to([form.omega for form in self.forms], space.workers)
        self.deltas = np.broadcast_to([form.delta for form in self.forms], space.workers)
        self.omega = float(self.omegas.max())
        """The largest ω of any worker; NaN if one is biased."""
        self.delta = float(self.deltas.min())
        """The smallest δ of any worker; NaN if one is not contractive."""
        self.independent = all(compressor.independent for compressor in distinct)
        self.deterministic = all(compressor.deterministic for compressor in distinct)
        mixed = self.omega / space.workers if self.independent else self.omega
        self.omega_mean = self.forms[0].omega_mean if self.uniform else mixed
        """E‖mean(Q_i(x_i) − x_i)‖² ≤ omega_mean · mean‖x_i‖². It is ω/n for independent compressors."""

    def stretches(self, workers: Array, max_entries: int) -> Iterator[tuple[slice, Form]]:
        """Consecutive rows that share a form and decode to about `max_entries` entries at most."""
        start = 0
        while start < workers.size:
            form = self.forms[0 if self.uniform else workers[start]]
            stop = min(workers.size, start + max(1, max_entries // form.entries))
            if not self.uniform:
                stop = next((row for row in range(start, stop) if self.forms[workers[row]] is not form), stop)
            yield slice(start, stop), form
            start = stop

    def __str__(self) -> str:
        calls = [form.compressor.call() for form in self.forms]
        return spell(calls[0] if self.uniform else Call("per_worker", items=calls))


Unbiased: TypeAlias = Annotated[Codec, Role.UNBIASED]
Contractive: TypeAlias = Annotated[Codec, Role.CONTRACTIVE]
Exact: TypeAlias = Annotated[Codec, Role.EXACT]
