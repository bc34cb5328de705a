"""A broadcast with error feedback, for methods whose workers need every bit of it in the end."""

from dataclasses import dataclass

from fedsim.compressors.codec import Codec
from fedsim.core.arrays import Array
from fedsim.links import WorkerLinks
from fedsim.methods.base import ServerState


@dataclass
class Carrying(ServerState):
    unsent: Array
    """What the broadcasts have left out so far."""

    def broadcast(self, vector: Array, codec: Codec, workers: WorkerLinks) -> Array:
        """Returns what the workers decode."""
        self.unsent += vector
        sent = workers.send(self.unsent, codec)
        self.unsent -= sent
        return sent
