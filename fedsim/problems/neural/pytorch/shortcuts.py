"""Faster ways through common layers on the CPU. They are taken only if trying them changes nothing but rounding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional

_LARGE_WEIGHT = 1 << 16


def _in_format(memory_format: Any, layer: Any, args: tuple[Any, ...]) -> Any:
    if len(args) == 1 and torch.is_tensor(args[0]) and args[0].ndim == 4:
        return args[0].contiguous(memory_format=memory_format)
    return None


def _is_large_and_dense(layer: Any) -> bool:
    if type(layer) is not nn.Linear or "forward" in vars(layer) or layer.bias is None:
        return False
    trained = isinstance(layer.weight, nn.Parameter) and layer.weight.requires_grad and layer.bias.requires_grad
    return trained and layer.weight.numel() >= _LARGE_WEIGHT


class Shortcuts:
    """Convolutions get their channels last, and a large dense layer's gradient may stay in its two factors."""

    def __init__(self, module: Any) -> None:
        self._convolutions = [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]
        self._dropouts = [layer for layer in module.modules() if isinstance(layer, nn.Dropout)]
        self._dense = [layer for layer in module.modules() if _is_large_and_dense(layer)]
        self.exist = bool(self._convolutions or self._dense)
        self.factors: list[tuple[Any, Any, Any]] | None = None
        """While this is a list, a backward pass adds (weight, a, b) to it, and leaves aᵀb out of the gradient."""

    def take(self) -> None:
        for layer in self._convolutions:
            layer.register_forward_pre_hook(partial(_in_format, torch.channels_last))
        # Dropout draws in the order of memory, and must draw as it does without the shortcut.
        for layer in self._dropouts if self._convolutions else ():
            layer.register_forward_pre_hook(partial(_in_format, torch.contiguous_format))
        for layer in self._dense:
            layer.forward = partial(self._linear, layer)

    def _linear(self, layer: Any, input: Any) -> Any:
        weight, factors = layer.weight, self.factors
        if factors is None or input.ndim != 2 or not torch.is_grad_enabled():
            return functional.linear(input, weight, layer.bias)
        outputs, below = functional.linear(input, weight.detach(), layer.bias), input.detach()
        outputs.register_hook(lambda slopes: factors.append((weight, slopes, below)))
        return outputs

    def _norms(self, loss: Callable[[], Any], parameters: list[Any]) -> Any:
        torch.manual_seed(0)
        self.factors = []
        gradients = dict(zip(parameters, torch.autograd.grad(loss(), parameters, materialize_grads=True), strict=True))
        for weight, slopes, below in self.factors:
            gradients[weight] = gradients[weight].addmm(slopes.T, below)
        return torch.stack([own.to_dense().norm() for own in gradients.values()])

    def agree(self, loss: Callable[[], Any], parameters: list[Any]) -> bool:
        """Take them, and say whether the gradients of `loss` are still the same."""
        try:
            before = self._norms(loss, parameters)
            self.take()
            after = self._norms(loss, parameters)
        except (RuntimeError, ValueError, TypeError, KeyError):
            return False
        return bool(torch.allclose(before, after, rtol=1e-3, atol=1e-5 * float(before.max())))
