"""Activations with their derivatives, by the one-pass kernels of PyTorch's own backward pass."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

aten = torch.ops.aten


class Activation(NamedTuple):
    apply: Callable[[Tensor], Tensor]
    gate: Callable[[Tensor, Tensor, Tensor], Tensor]
    """Given g, z and a = f(z), returns g ⊙ f′(z)."""


ACTIVATIONS = {
    "linear": Activation(lambda z: z, lambda g, z, a: g),
    "relu": Activation(torch.relu, lambda g, z, a: aten.threshold_backward.default(g, z, 0)),
    "leaky_relu": Activation(
        lambda z: F.leaky_relu(z, 0.01), lambda g, z, a: aten.leaky_relu_backward.default(g, z, 0.01, False)
    ),
    "gelu": Activation(F.gelu, lambda g, z, a: aten.gelu_backward.default(g, z)),
    "sigmoid": Activation(torch.sigmoid, lambda g, z, a: aten.sigmoid_backward.default(g, a)),
    "elliott_sigmoid": Activation(
        lambda z: 0.5 * F.softsign(z) + 0.5, lambda g, z, a: 0.5 * g / (1 + z.abs()).square()
    ),
    "tanh": Activation(torch.tanh, lambda g, z, a: aten.tanh_backward.default(g, a)),
    "hard_tanh": Activation(F.hardtanh, lambda g, z, a: aten.hardtanh_backward.default(g, z, -1, 1)),
}
