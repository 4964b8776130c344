"""Backpropagation through the same network, by PyTorch's autograd and fused optimisers."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

import torch_setup
from job import LEARNING_RATE, Job, Trainer
from torch_activations import ACTIVATIONS


def build(job: Job) -> Trainer:
    job.require("activation", *ACTIVATIONS)
    torch_setup.configure(job)
    activation = ACTIVATIONS[job.activation].apply
    weights = [torch_setup.glorot(rows, columns).requires_grad_() for rows, columns in pairwise(job.sizes)]
    biases = [torch.zeros(width, requires_grad=True) for width in job.sizes[1:]]
    kind = torch.optim.AdamW if job.optimizer == "adamw" else torch.optim.Adam
    optimizer = kind(weights + biases, lr=LEARNING_RATE, weight_decay=job.decay, fused=True)
    criterion = F.cross_entropy if job.output == "cross_entropy" else F.mse_loss

    def eager_loss(x: Tensor, y: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(weights, biases)):
            x = torch.addmm(bias, activation(x) if layer else x, weight)
        return criterion(x, y)

    loss = torch.compile(eager_loss, dynamic=False) if job.compile else eager_loss

    def step(x: Tensor, y: Tensor) -> None:
        optimizer.zero_grad()
        loss(x, y).backward()
        optimizer.step()

    return Trainer(torch_setup.batches(job), step, lambda: [weight.detach() for weight in weights])
