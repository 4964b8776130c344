"""Weight layers: a prediction, and its gradients by the kernels of PyTorch's own backward pass.

Every layer takes and gives rows. A row of a convolution is an image flattened in C, H, W order, or in
H, W, C order with `channels_last`: the order of its memory, so that flattening never copies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

aten = torch.ops.aten


class Switches(NamedTuple):
    """Where one forward pass found its maxima, and in what."""

    indices: Tensor
    convolved: Tensor


@dataclass
class Dense:
    weight: Tensor
    """[inputs, outputs]"""

    bias: Tensor

    def predict(self, activated: Tensor) -> tuple[Tensor, None]:
        return torch.addmm(self.bias, activated, self.weight), None

    def input_gradient(self, activated: Tensor, error: Tensor, switches: None) -> Tensor:
        return error @ self.weight.T

    def weight_gradient(self, activated: Tensor, error: Tensor, switches: None) -> Tensor:
        return activated.T @ error

    def bias_gradient(self, error: Tensor) -> Tensor:
        return error.sum(0)


@dataclass
class Convolution:
    """A 3 × 3 convolution with stride 1 and padding 1, then 2 × 2 max pooling."""

    weight: Tensor
    """[output channels, input channels, 3, 3]"""

    bias: Tensor
    image: Sequence[int]
    """Channels, height and width of the input."""

    channels_last: bool

    def __post_init__(self) -> None:
        _, height, width = self.image
        self.pooled = (len(self.bias), height // 2, width // 2)
        if self.channels_last:
            self.weight = self.weight.to(memory_format=torch.channels_last)

    def predict(self, activated: Tensor) -> tuple[Tensor, Switches]:
        convolved = F.conv2d(self._images(activated, self.image), self.weight, self.bias, padding=1)
        pooled, indices = F.max_pool2d(convolved, 2, return_indices=True)
        return self._rows(pooled), Switches(indices, convolved)

    def input_gradient(self, activated: Tensor, error: Tensor, switches: Switches) -> Tensor:
        return self._rows(self._backward(activated, error, switches, [True, False, False])[0])

    def weight_gradient(self, activated: Tensor, error: Tensor, switches: Switches) -> Tensor:
        return self._backward(activated, error, switches, [False, True, False])[1]

    def bias_gradient(self, error: Tensor) -> Tensor:
        # Un-pooling would only add zeros to the sum. Summing the rows first keeps it to contiguous memory.
        return self._images(error.sum(0, keepdim=True), self.pooled).sum((0, 2, 3))

    def _backward(self, activated: Tensor, error: Tensor, switches: Switches, wanted: list[bool]) -> Sequence[Tensor]:
        """The gradients of the input, weight and bias. Only the `wanted` ones are computed."""
        ones, twos, zeros = [1, 1], [2, 2], [0, 0]
        unpooled = aten.max_pool2d_with_indices_backward.default(
            self._images(error, self.pooled), switches.convolved, twos, twos, zeros, ones, False, switches.indices
        )
        return aten.convolution_backward.default(
            unpooled, self._images(activated, self.image), self.weight, None, ones, ones, ones, False, zeros, 1, wanted
        )

    def _images(self, rows: Tensor, shape: Sequence[int]) -> Tensor:
        channels, height, width = shape
        if self.channels_last:
            return rows.view(-1, height, width, channels).permute(0, 3, 1, 2)
        return rows.view(-1, channels, height, width)

    def _rows(self, images: Tensor) -> Tensor:
        return (images.permute(0, 2, 3, 1) if self.channels_last else images).flatten(1)


Layer = Dense | Convolution
