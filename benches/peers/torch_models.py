"""The networks that a job can describe, newly initialised."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint_sequential

import torch_images
from job import Job
from torch_activations import ACTIVATIONS
from torch_layers import Convolution, Dense, Layer


class Model(NamedTuple):
    """A network for autograd to train."""

    forward: Callable[[Tensor], Tensor]
    weights: list[Tensor]
    biases: list[Tensor]


def glorot(*shape: int, device: str) -> Tensor:
    return torch.nn.init.xavier_normal_(torch.empty(shape, device=device))


def layers(job: Job) -> list[Layer]:
    def parameters(shape: tuple[int, ...], outputs: int) -> tuple[Tensor, Tensor]:
        return glorot(*shape, device=job.device), torch.zeros(outputs, device=job.device)

    convolutions = [
        Convolution(*parameters((channels, image[0], 3, 3), channels), image, job.channels_last)
        for image, channels in zip(job.images, job.convolutions)
    ]
    return [*convolutions, *(Dense(*parameters(shape, shape[1])) for shape in pairwise(job.sizes))]


def feedforward(job: Job) -> Model:
    stack, activation = layers(job), ACTIVATIONS[job.activation].apply

    def forward(x: Tensor) -> Tensor:
        for index, layer in enumerate(stack):
            x, _ = layer.predict(activation(x) if index else x)
        return x

    return Model(
        forward, [layer.weight.requires_grad_() for layer in stack], [layer.bias.requires_grad_() for layer in stack]
    )


def image_model(job: Job) -> Model:
    """Channels last throughout. A row is taken to be in that order already, so it is not copied."""
    job.require("model", *torch_images.MODELS)
    model = torch_images.build(job.model, job.image, job.width, job.sizes[-1])
    model.to(job.device, memory_format=torch.channels_last)
    channels, height, width = job.image

    def forward(x: Tensor) -> Tensor:
        images = x.view(-1, height, width, channels).permute(0, 3, 1, 2)
        if job.segments:
            return checkpoint_sequential(model, job.segments, images, use_reentrant=False)
        return model(images)

    return Model(
        forward,
        [own for own in model.parameters() if own.dim() > 1],
        [own for own in model.parameters() if own.dim() == 1],
    )


def residual(job: Job) -> Model:
    """z₁ = x W₀, then z_{l+1} = z_l + L^−½ gelu(z_l) W_l, then gelu(z_L) W_out, with W ~ N(0, 1 / inputs)."""
    job.require("activation", "gelu")
    weights = [
        (torch.randn(rows, columns, device=job.device) * rows**-0.5).requires_grad_()
        for rows, columns in pairwise(job.sizes)
    ]
    first, *blocks, last = weights
    scale = len(job.sizes[1:-1]) ** -0.5

    def forward(x: Tensor) -> Tensor:
        z = x @ first
        for weight in blocks:
            z = torch.addmm(z, F.gelu(z), weight, alpha=scale)
        return F.gelu(z) @ last

    return Model(forward, weights, [])


def build(job: Job) -> Model:
    if job.model:
        return image_model(job)
    return residual(job) if job.residual else feedforward(job)
