"""Both ends of the links for a method with `power_sgd`. An upload becomes the four messages of `compressors/joint.py`.

These classes go in front of any synchronous end, and use only the calls that a method could make.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.compressors.joint import Joint, joint_of
from fedsim.core.arrays import Array, Mask
from fedsim.core.errors import InputError, ProtocolError
from fedsim.runtime.links.cohort_end import CohortEnd
from fedsim.runtime.links.server_end import ServerEnd


def _joint(codec: Any) -> Joint | None:
    return joint_of(codec) if isinstance(codec, Codec) else None


class JointServerEnd(ServerEnd):
    def _lead(
        self, joint: Joint, gather: Callable[[Codec], Array], where: Mask | None, weights: Array | None = None
    ) -> Array:
        """What `gather` makes of the reduced vectors, a row or many, in the model's space."""
        self.ledger.compressed = True
        self.send(joint.first_q(self.channels, self.seed, self.round), joint.q_down, where)
        p = self.send(joint.orthonormal(self.mean(joint.p_up, where, weights)), joint.p_down, where)
        reduced = np.atleast_2d(gather(joint.reduced_up))
        if where is None or where.any():
            joint.keep_q(self.channels, reduced.sum(axis=0))
        return joint.expand(reduced, p)

    def sum(self, codec: Codec, where: Mask | None = None, weights: Array | None = None) -> Array:
        if joint := _joint(codec):
            return self._lead(joint, partial(self.sum, where=where, weights=weights), where, weights).ravel()
        return super().sum(codec, where, weights)

    def mean(self, codec: Codec | None = None, where: Mask | None = None, weights: Array | None = None) -> Array:
        if joint := _joint(codec):
            return self._lead(joint, partial(self.mean, where=where, weights=weights), where, weights).ravel()
        return super().mean(codec, where, weights)

    def stack(self, codec: Codec, where: Mask | None = None) -> Array:
        if joint := _joint(codec):
            return self._lead(joint, partial(self.stack, where=where), where)
        return super().stack(codec, where)

    def sum_and_compressed(self, codec: Codec, then: Codec, where: Mask | None = None) -> tuple[Array, Array]:
        if _joint(codec):
            raise InputError(f"{codec.name}: sum_and_compressed cannot read {codec}. Use stack, or low_rank.")
        return super().sum_and_compressed(codec, then, where)


class JointCohortEnd(CohortEnd):
    def _follow(self, joint: Joint, rows: Array, codec: Codec, where: Mask | None) -> tuple[Array, Array]:
        """The reduced vectors as the server decodes them, and P."""
        if rows.shape != (self.workers.size, codec.space.size):
            raise ProtocolError(f"send needs one row of {codec.space.size} a worker, not shape {rows.shape}")
        rows = np.ascontiguousarray(rows, codec.space.dtype)
        self.upload(joint.p_of(rows, self.receive(joint.q_down, where)), joint.p_up, where)
        p = self.receive(joint.p_down, where)
        return self.send(joint.reduce(rows, p), joint.reduced_up, where), p

    def send(self, rows: Array, codec: Codec | None = None, where: Mask | None = None) -> Array:
        if codec and (joint := _joint(codec)):
            return joint.expand(*self._follow(joint, rows, codec, where))
        return super().send(rows, codec, where)

    def upload(self, rows: Array, codec: Codec, where: Mask | None = None) -> None:
        if joint := _joint(codec):
            self._follow(joint, rows, codec, where)
        else:
            super().upload(rows, codec, where)

    def send_adding(self, rows: Array, codec: Codec, to: Array, times: float = 1.0, where: Mask | None = None) -> None:
        if _joint(codec) and to.shape == rows.shape:
            decoded = self.send(rows, codec, where)
            decoded *= times
            to += decoded
        else:
            super().send_adding(rows, codec, to, times, where)


@cache
def joined(server: type, cohort: type) -> tuple[type, type]:
    return type(server.__name__, (JointServerEnd, server), {}), type(cohort.__name__, (JointCohortEnd, cohort), {})
