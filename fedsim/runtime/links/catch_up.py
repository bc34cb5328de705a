"""Broadcasts that workers miss while they sit out, from both ends.

A worker that returns gets one buffer: the missed messages as they were encoded, or the whole vector. The
server sends the former only if they are shorter, so the length alone tells the two apart.
"""

from typing import NamedTuple

import numpy as np

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array
from fedsim.core.randomness import Draws, Purpose
from fedsim.links import Backlog, Replicas
from fedsim.runtime.links.protocol import SERVER
from fedsim.wire.frames import Frames, frame_bytes

_NO_DRAWS = Draws(0, Purpose.DOWNLINK, 0, 0, SERVER)


class Cost(NamedTuple):
    """What the ledger books for a message. A row of `Backlog.costs`."""

    size: int
    nominal_bits: int
    index_bits: int
    framing_bytes: int


def update_draws(seed: int, channel: int, number: int) -> Draws:
    # Exchanges count their draws from 1 upwards.
    return Draws(seed, Purpose.DOWNLINK, number, -1 - channel, SERVER)


def whole(vector: Array, dense: Codec) -> tuple[Array, Array]:
    """The vector as one message, and what that decodes to."""
    message, entries = dense.forms[0].encode(vector[None], _NO_DRAWS)
    return message, entries.dense(vector.size)[0]


def record(backlog: Backlog, message: Array, cost: Cost, whole_bytes: int) -> None:
    """Append an update, and forget those that no worker would be sent."""
    costs = np.vstack([backlog.costs, cost])
    totals = np.cumsum(costs[::-1, 0])
    kept = int(np.searchsorted(totals, whole_bytes))
    messages = np.concatenate([backlog.messages, message])
    backlog.messages = messages[messages.size - (totals[kept - 1] if kept else 0) :]
    backlog.costs = costs[len(costs) - kept :]
    backlog.updates += 1


def costs_of_return(backlog: Backlog, missed: Array, message: Array, dense: Codec) -> Array:
    """A `Cost` a row, for workers that have missed these many updates. `message` is the whole vector's."""
    cost = Cost(message.size, round(dense.forms[0].nominal_bits), 0, frame_bytes(message))
    by_missed = np.vstack([Cost(0, 0, 0, 0), np.cumsum(backlog.costs[::-1], axis=0), cost])
    return by_missed[np.minimum(missed, len(by_missed) - 1)]


def replay(replicas: Replicas, row: int, buffer: Array, seed: int, codec: Codec, dense: Codec) -> Array:
    """The vector of the worker in `row`, once it has read what the server sent on its return."""
    vector: Array = replicas.rows[row]
    if buffer.size == whole(vector, dense)[0].size:
        return dense.forms[0].decode_one(buffer, _NO_DRAWS)
    missed = range(replicas.seen[row], replicas.updates)
    frames = Frames(buffer, len(missed))
    for slot, number in enumerate(missed):
        draws = update_draws(seed, replicas.channel, number)
        update = codec.forms[0].decode(frames.reader(slice(slot, slot + 1)), draws)
        vector = whole(vector + update.dense(vector.size)[0], dense)[1]
    return vector
