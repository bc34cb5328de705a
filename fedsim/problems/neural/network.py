"""A fully connected network on a flat parameter vector, with its gradient by hand.

Inputs are (workers, rows, features), and parameters one vector for all or a row a worker. `matmul` then makes one
BLAS call a worker, of a shape that does not depend on the cohort, so results are the same at any layout.
"""

import math
from itertools import pairwise
from typing import Annotated, Literal, TypeAlias

import msgspec
import numpy as np

from fedsim.core.arrays import Array

Activation: TypeAlias = Literal["tanh", "relu"]
Width: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=4096)]
Depth: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=32)]
"""The number of hidden layers."""


class Network:
    """Each layer's weights (inputs × outputs) and then its biases. The last layer is linear."""

    def __init__(self, inputs: int, width: int, depth: int, outputs: int, activation: Activation) -> None:
        self.activation = activation
        self.shapes: list[tuple[int, ...]] = []
        self._layers: list[tuple[int, int, int]] = []
        self.size = 0
        for fan_in, fan_out in pairwise([inputs, *[width] * depth, outputs]):
            self.shapes += [(fan_in, fan_out), (fan_out,)]
            self._layers.append((self.size, fan_in, fan_out))
            self.size += (fan_in + 1) * fan_out

    def layers(self, parameters: Array) -> list[tuple[Array, Array]]:
        """Views of each layer's weights and, as a matrix of one row, its biases."""
        lead = parameters.shape[:-1]
        blocks = (
            parameters[..., start : start + (fan_in + 1) * fan_out].reshape(*lead, fan_in + 1, fan_out)
            for start, fan_in, fan_out in self._layers
        )
        return [(block[..., :-1, :], block[..., -1:, :]) for block in blocks]

    def initial(self, rng: np.random.Generator, last_gain: float = 1.0) -> Array:
        """Normal weights that keep the signal's size from layer to layer, and zero biases."""
        parameters = np.zeros(self.size, np.float32)
        gain = math.sqrt(2) if self.activation == "relu" else 1.0
        layers = self.layers(parameters)
        for (weights, _), scale in zip(layers, [*[gain] * (len(layers) - 1), last_gain], strict=True):
            weights[:] = rng.normal(0, scale / math.sqrt(len(weights)), weights.shape)
        return parameters

    def forward(self, parameters: Array, inputs: Array) -> list[Array]:
        """The inputs, each hidden layer's values, and last the outputs."""
        values = [inputs]
        for weights, biases in self.layers(parameters):
            if len(values) > 1:
                hidden = values[-1]
                np.tanh(hidden, out=hidden) if self.activation == "tanh" else np.maximum(hidden, 0, out=hidden)
            values.append(values[-1] @ weights)
            values[-1] += biases
        return values

    def backward(self, parameters: Array, values: list[Array], slopes: Array, gradient: Array) -> None:
        """Write into `gradient`, a row a worker, that of a loss whose slopes at the outputs are given.

        `values` come from `forward`, and the hidden ones are overwritten.
        """
        ones = np.ones((1, slopes.shape[-2]), slopes.dtype)
        layers, gradients = self.layers(parameters), self.layers(gradient)
        for layer in reversed(range(len(layers))):
            below, weights = values[layer], layers[layer][0].mT
            np.matmul(below.mT, slopes, out=gradients[layer][0])
            np.matmul(ones, slopes, out=gradients[layer][1])
            if not layer:
                return
            # NumPy's product over an inner size of 1 bypasses BLAS, and is slow.
            slopes = slopes * weights if slopes.shape[-1] == 1 else slopes @ np.ascontiguousarray(weights)
            if self.activation == "tanh":
                below *= below
                slopes *= np.subtract(1, below, out=below)
            else:
                slopes *= below > 0
