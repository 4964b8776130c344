"""E-GAN in PyTorch, on plain parameter lists, which are far cheaper to copy than an `nn.Module`.

Rows are samples, the parameters of a network alternate weight and bias, and the discriminator gives logits.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from torch_optimizer import Optimizer, Settings

Activation = Callable[[Tensor], Tensor]


def real_loss(logits: Tensor) -> Tensor:
    """-mean log σ(d), in a form that stays finite."""
    return F.softplus(-logits).mean()


def fake_loss(logits: Tensor) -> Tensor:
    """-mean log(1 - σ(d)), in a form that stays finite."""
    return F.softplus(logits).mean()


MUTATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "heuristic": real_loss,
    "minimax": lambda logits: -fake_loss(logits),
    "least_squares": lambda logits: F.mse_loss(logits, torch.ones_like(logits)),
}


class Score(NamedTuple):
    quality: float
    diversity: float
    fitness: float


class Network:
    """A multilayer perceptron with its optimiser state. The activation may work in place."""

    def __init__(self, parameters: list[Tensor], activation: Activation, settings: Settings) -> None:
        self.parameters = [parameter.detach().clone().requires_grad_() for parameter in parameters]
        self.activation = activation
        # Detached views of the same memory, so that steps and copies need no `no_grad`.
        self.optimizer = optimizer = Optimizer([parameter.detach() for parameter in self.parameters], settings)
        self.state = [*optimizer.parameters, *optimizer.means, *optimizer.squares, *optimizer.counts]

    def __call__(self, x: Tensor) -> Tensor:
        for index, (weight, bias) in enumerate(zip(self.parameters[::2], self.parameters[1::2])):
            x = torch.addmm(bias, self.activation(x) if index else x, weight)
        return x

    def gradients(self, loss: Tensor, retain_graph: bool = False) -> list[Tensor]:
        """Autograd skips the weight gradients of any other network that the loss passes through."""
        return list(torch.autograd.grad(loss, self.parameters, retain_graph=retain_graph))

    def blank(self) -> "Network":
        """A network of the same shape, for `copy_from` to fill."""
        return Network(self.parameters, self.activation, self.optimizer.settings)

    def copy_from(self, other: "Network") -> None:
        torch._foreach_copy_(self.state, other.state)


class Evolution:
    def __init__(self, parents: list[Network], discriminator: Network, gamma: float) -> None:
        self.parents, self.discriminator, self.gamma = parents, discriminator, gamma
        # Allocated once: survivors trade places with the parents, whose memory the next children reuse.
        self.children = [parent.blank() for parent in parents for _ in MUTATIONS]

    def vary(self, noise: Tensor) -> list[Tensor]:
        """Overwrites the children, parent by parent in the order of `MUTATIONS`, and returns their losses."""
        children, losses = iter(self.children), []
        for parent in self.parents:
            # The mutations differ only in the loss, so they share both forward passes.
            logits = self.discriminator(parent(noise))
            for mutation in MUTATIONS.values():
                child, loss = next(children), mutation(logits)
                child.copy_from(parent)
                child.optimizer.step(parent.gradients(loss, retain_graph=True))
                losses.append(loss.detach())
        return losses

    def score(self, noise: Tensor, real: Tensor) -> list[Score]:
        # The real half of the discriminator's gradient is the same for every child.
        real_gradients = self.discriminator.gradients(real_loss(self.discriminator(real)))
        return [self._score_child(child, noise, real_gradients) for child in self.children]

    def _score_child(self, child: Network, noise: Tensor, real_gradients: list[Tensor]) -> Score:
        with torch.no_grad():
            fake = child(noise)
        logits = self.discriminator(fake)
        gradients = self.discriminator.gradients(fake_loss(logits))
        torch._foreach_add_(gradients, real_gradients)
        quality = logits.detach().sigmoid().mean().item()
        diversity = -torch.stack(torch._foreach_norm(gradients)).norm().log().item()
        return Score(quality, diversity, quality + self.gamma * diversity)

    def select(self, scores: list[Score]) -> None:
        """The fittest children overall become the parents."""
        if not all(math.isfinite(score.fitness) for score in scores):
            raise FloatingPointError("the peer diverged, so its timings mean nothing")
        ranking = sorted(range(len(scores)), key=lambda index: -scores[index].fitness)
        for place, index in enumerate(ranking[: len(self.parents)]):
            self.parents[place], self.children[index] = self.children[index], self.parents[place]

    def train_discriminator(self, noise: Tensor, real: Tensor) -> None:
        with torch.no_grad():
            fakes = [parent(rows) for parent, rows in zip(self.parents, noise.tensor_split(len(self.parents)))]
        # One pass over both halves costs less than two, and no layer mixes rows.
        real_logits, fake_logits = self.discriminator(torch.cat([real, *fakes])).split([len(real), len(noise)])
        loss = real_loss(real_logits) + fake_loss(fake_logits)
        self.discriminator.optimizer.step(self.discriminator.gradients(loss))
