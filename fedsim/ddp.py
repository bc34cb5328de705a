"""fedsim's compressors in PyTorch's DistributedDataParallel.

The hook waits for a step's last bucket and compresses the whole gradient as one vector, as a worker of `ef14` does. So
its messages are the simulator's, and nothing depends on how DDP buckets the parameters.

Functions import torch when they run, so that `from fedsim import *` works without it.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from fedsim.compressors.base import Compressor
from fedsim.compressors.channels import Channels
from fedsim.compressors.codec import Codec, Role
from fedsim.compressors.entries import Entries
from fedsim.compressors.form import all_finite
from fedsim.compressors.joint import joint_of
from fedsim.core.arrays import Array
from fedsim.core.components import Seed, checked
from fedsim.core.errors import InputError
from fedsim.core.randomness import Draws, Purpose
from fedsim.core.space import Space
from fedsim.wire.frames import Frames

Tensor: TypeAlias = Any
_LENGTH_BYTES = 8
_COUNTS = ("steps", "bytes_sent", "bytes_received", "overhead_bytes")
_FORMAT = 1


def _gradients(bucket: Any) -> Iterator[tuple[Tensor, Tensor]]:
    """Each parameter, and its gradient as a view of the bucket."""
    import torch

    if bucket.buffer().is_sparse or any(parameter.is_complex() for parameter in bucket.parameters()):
        raise InputError("fedsim.ddp.hook needs dense real gradients. Give an embedding sparse=False.")
    for parameter, gradient in zip(bucket.parameters(), bucket.gradients(), strict=True):
        # A bucket holds the entries in the parameter's order in memory, which `gradients` does not tell.
        if not parameter.is_contiguous():
            gradient = gradient.as_strided(parameter.shape, torch.empty_like(parameter, device="meta").stride())
        yield parameter, gradient


class HookState:
    """One rank's errors, compressor state and counts, for one model."""

    def __init__(self, compressor: Compressor, error_feedback: bool, seed: int, process_group: Any) -> None:
        self.compressor, self.error_feedback, self.seed = compressor, error_feedback, seed
        self.process_group = process_group
        self.steps = 0
        self.bytes_sent = 0
        """This rank's messages, frames included, each counted once."""
        self.bytes_received = 0
        """The other ranks' messages."""
        self.overhead_bytes = 0
        """What else this rank gave to the all-gathers: lengths, and padding to the longest message."""
        self._channels = Channels()
        self._shapes: tuple[tuple[int, ...], ...] = ()
        self._vector: Array = np.empty(0)
        """What is to be sent. Between steps, the error."""
        self._places: dict[Tensor, slice] = {}
        self._buckets: list[tuple[Any, Any]] = []
        """This step's so far, each with its future."""

    def _identity(self) -> dict[str, Any]:
        import torch.distributed as dist

        group = {"rank": dist.get_rank(self.process_group), "world_size": dist.get_world_size(self.process_group)}
        options = {"compressor": str(self.compressor), "error_feedback": self.error_feedback, "seed": self.seed}
        return {"format": _FORMAT, **group, **options}

    def state_dict(self) -> dict[str, Any]:
        """A copy, in tensors and plain values for `torch.save`. Each rank has its own."""
        import torch

        tables = [
            [name, block["workers"].tolist(), {path: torch.tensor(rows) for path, rows in block["rows"].items()}]
            for name, table in self._channels.tables.items()
            for block in table.blocks()
        ]
        errors = torch.tensor(self._vector if self.error_feedback else [])
        counts = {name: getattr(self, name) for name in _COUNTS}
        return {**self._identity(), **counts, "shapes": self._shapes, "errors": errors, "tables": tables}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Go on from what this rank's `state_dict` gave, before the first step or between two."""
        for key, own in self._identity().items():
            if saved.get(key) != own:
                raise InputError(f"the saved state has {key} = {saved.get(key)}, and this hook {own}")
        if shapes := tuple(map(tuple, saved["shapes"])):
            self._adopt(shapes)
        if saved["errors"].numel():
            self._vector = saved["errors"].numpy(force=True).copy()
        else:
            self._vector[:] = 0
        self._channels.tables.clear()
        for name, workers, rows in saved["tables"]:
            arrays = {path: tensor.numpy(force=True) for path, tensor in rows.items()}
            self._channels.tables[name].save(np.array(workers), arrays)
        for name in _COUNTS:
            setattr(self, name, saved[name])

    def _adopt(self, shapes: tuple[tuple[int, ...], ...]) -> None:
        if self._shapes not in ((), shapes):
            raise InputError("the saved state is of a model whose parameters have other shapes, or another order")
        self._shapes = shapes

    def _lay_out(self, parameters: list[Tensor]) -> None:
        identity, size = self._identity(), sum(parameter.numel() for parameter in parameters)
        self._rank, self._world_size = identity["rank"], identity["world_size"]
        self._adopt(tuple(tuple(parameter.shape) for parameter in parameters))
        dtype = "float64" if any(parameter.itemsize == 8 for parameter in parameters) else "float32"
        role = Role.CONTRACTIVE if self.error_feedback else Role.ANY
        self._codec = Codec(self.compressor, Space(size, dtype, self._world_size, self._shapes), role, "uplink")
        self._vector = self._vector.astype(dtype, copy=False) if self._vector.size else np.zeros(size, dtype)
        start = 0
        for parameter in parameters:
            self._places[parameter] = slice(start, start + parameter.numel())
            start += parameter.numel()

    def _take(self, bucket: Any) -> Any:
        import torch

        self._device = bucket.buffer().device
        future = torch.futures.Future(devices=None if self._device.type == "cpu" else [self._device])
        self._buckets = [*self._buckets[: bucket.index()], (bucket, future)]
        if bucket.is_last():
            buckets, self._buckets = self._buckets, []
            # DDP's first buckets come in reverse, and each keeps the model's order.
            self._average([pair for bucket, _ in reversed(buckets) for pair in _gradients(bucket)])
            for bucket, waiting in buckets:
                waiting.set_result(bucket.buffer())
        return future

    def _average(self, gradients: list[tuple[Tensor, Tensor]]) -> None:
        """Replace each gradient by the mean of what the ranks' messages decode to."""
        import torch

        if not self._places:
            self._lay_out([parameter for parameter, _ in gradients])
        if self._places.keys() != {parameter for parameter, _ in gradients}:
            raise InputError("this hook has served other parameters. Call fedsim.ddp.hook once for each model.")
        vector = torch.from_numpy(self._vector)
        for parameter, gradient in gradients:
            own = vector[self._places[parameter]].view(parameter.shape)
            (own.add_ if self.error_feedback else own.copy_)(gradient.cpu())
        with np.errstate(all="ignore"):
            mean = torch.from_numpy(self._compressed_mean(self._vector[None]))
        for parameter, gradient in gradients:
            gradient.copy_(mean[self._places[parameter]].view(parameter.shape))
        self.steps += 1

    def _compressed_mean(self, row: Array) -> Array:
        """It leaves the error in `row`. Exchanges are numbered as in a run, so that the draws are the same."""
        if joint := joint_of(self._codec):
            q = joint.first_q(self._channels, self.seed, self.steps)
            p = joint.orthonormal(self._exchange(joint.p_of(row, q), joint.p_up, 2)[1])
            sent, mean = self._exchange(joint.reduce(row, p), joint.reduced_up, 4)
            joint.keep_q(self._channels, mean)
            sent, mean = Entries(joint.expand(sent.dense(mean.size), p)), joint.expand(mean[None], p)[0]
        else:
            sent, mean = self._exchange(row, self._codec, 1)
        if self.error_feedback:
            sent.add_to(row[0], np.array([-1.0]))
            # A loss scaler skips a step that overflows, and must not meet the overflow again in the next.
            if not (all_finite(sent.values) and np.isfinite(sent.scale)):
                row[:] = 0
        return mean

    def _exchange(self, row: Array, codec: Codec, number: int) -> tuple[Entries, Array]:
        """What this rank's message decodes to, and the mean over all ranks, which is summed in their order."""
        form, draws = codec.forms[0], Draws(self.seed, Purpose.UPLINK, self.steps, number, np.array([self._rank]))
        message, sent = self._channels.encode(form, row, draws)
        total = np.zeros(codec.space.size, codec.space.dtype)
        for rank, theirs in enumerate(self._all_gather(message)):
            if rank == self._rank:
                sent.add_to(total)
            else:
                self._channels.decode(form, Frames(theirs, 1).reader(), draws.of(np.array([rank]))).add_to(total)
        total /= self._world_size
        return sent, total

    def _all_gather(self, message: Array) -> list[Array]:
        import torch

        def gather(array: Array) -> Array:
            own = torch.from_numpy(array).to(self._device)
            every = own.new_empty((self._world_size, array.size))
            torch.distributed.all_gather(list(every), own, self.process_group)
            return every.numpy(force=True)  # type: ignore[no-any-return]

        lengths = gather(np.array([message.size], np.int64))[:, 0].tolist()
        padding = max(lengths) - message.size
        messages = gather(np.pad(message, (0, padding)) if padding else message)
        self.bytes_sent += message.size
        self.bytes_received += sum(lengths) - message.size
        self.overhead_bytes += _LENGTH_BYTES + padding
        return [padded[:length] for padded, length in zip(messages, lengths, strict=True)]


def hook(
    compressor: str | Compressor, *, error_feedback: bool = True, seed: int = 0, process_group: Any = None
) -> tuple[HookState, Callable[..., Any]]:
    """The arguments of `model.register_comm_hook`, for the compressor that a study would name as its `uplink`.

    All ranks must give the same. `process_group` is the model's, if that is not the default one.
    """
    import torch

    def fedsim_hook(state: HookState, bucket: torch.distributed.GradBucket) -> torch.futures.Future[torch.Tensor]:
        return state._take(bucket)

    options = checked("error_feedback", error_feedback, bool), checked("seed", seed, Seed)
    return HookState(Compressor.create(compressor), *options, process_group), fedsim_hook
