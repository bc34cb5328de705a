"""The user's module and losses, and the module's parameters as one flat vector."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from fedsim.core.arrays import Array
from fedsim.core.errors import InputError, located, unknown
from fedsim.problems.neural.extras import users_function
from fedsim.problems.neural.pytorch.problem import Torch

Loss = Callable[[Any, Any], Any]
LOSSES: dict[str, Loss] = {
    "cross_entropy": functional.cross_entropy,
    "mse": lambda outputs, targets: functional.mse_loss(outputs, targets.reshape(outputs.shape).float()),
}


def find_loss(name: str) -> Loss:
    if ".py:" not in name and name not in LOSSES:
        raise unknown("loss", name, [*LOSSES, "file.py:name"])
    return LOSSES.get(name) or users_function(name)


def find_device(name: str, number: int) -> Any:
    """Cohorts take the visible GPUs in turn."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError('device = "cuda", but PyTorch finds no GPU here')
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    # cuDNN would otherwise round convolutions' inputs to 10 bits.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda", number % torch.cuda.device_count())


def flat(tensors: list[Any]) -> Array:
    joined = torch.cat([tensor.detach().reshape(-1) for tensor in tensors]) if tensors else torch.empty(0)
    return np.asarray(joined.cpu())


def _fill(tensors: list[Any], values: Array) -> None:
    pieces = torch.tensor(values, device=tensors[0].device).split([tensor.numel() for tensor in tensors])
    with torch.no_grad():
        for tensor, piece in zip(tensors, pieces, strict=True):
            tensor.copy_(piece.view(tensor.shape))


class Model:
    """The module as `problem.seed` makes it, on every rank alike. Frozen parameters are not part of x."""

    def __init__(self, problem: Torch, device: Any = "cpu") -> None:
        torch.manual_seed(problem.seed)
        with located("module"):
            module = users_function(problem.module)()
            if not isinstance(module, torch.nn.Module):
                raise InputError(f"{problem.module} gave a {type(module).__name__}, not an nn.Module")
            if any(map(torch.nn.parameter.is_lazy, module.parameters())):
                raise InputError("it has lazy layers. Call it on one batch before returning it.")
            self.module = module.to(device, torch.float32).train()
            self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
            if not self.parameters:
                raise InputError("it has no parameters to train")
        names = [name for name, _ in module.named_buffers()]
        running = [name for name in names if name.rpartition(".")[2] in ("running_mean", "running_var")]
        self.shared_buffers = running if problem.share_buffers_every else []
        self.local_buffers = [name for name in names if name not in self.shared_buffers]

    def load(self, x: Array) -> None:
        _fill(self.parameters, x)

    def statistics(self) -> Array:
        """The shared buffers as one vector."""
        return flat([self.module.get_buffer(name) for name in self.shared_buffers])

    def load_statistics(self, values: Array) -> None:
        _fill([self.module.get_buffer(name) for name in self.shared_buffers], values)
