"""PyTorch's fused optimiser kernels, without the per-call bookkeeping of `torch.optim`."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Settings:
    kind: str
    rate: float
    decay: float = 0.0
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8


class Optimizer:
    """Updates its parameters in place. Each has its own step count."""

    def __init__(self, parameters: list[Tensor], settings: Settings) -> None:
        self.parameters = parameters
        self.settings = settings
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.counts = [torch.zeros((), device=parameter.device) for parameter in parameters]
        # β₁ᵗ and β₂ᵗ as running products: compiled code would call `pow` in its innermost loop.
        self.powers = [(parameter.new_ones(()), parameter.new_ones(())) for parameter in parameters]

    def traced_state(self) -> list[Tensor]:
        """All that a compiled step updates in place."""
        return [*self.parameters, *self.means, *self.squares, *(power for pair in self.powers for power in pair)]

    def step(self, gradients: list[Tensor]) -> None:
        """Steps the leading parameters, as many as there are gradients."""
        if self.settings.kind == "sgd":
            self._sgd(gradients)
        elif torch.compiler.is_compiling():
            self._traced_adam(gradients)
        else:
            self._fused_adam(gradients)

    def _sgd(self, gradients: list[Tensor]) -> None:
        for parameter, gradient in zip(self.parameters, gradients):
            parameter.sub_(gradient.add(parameter, alpha=self.settings.decay), alpha=self.settings.rate)

    def _traced_adam(self, gradients: list[Tensor]) -> None:
        """`torch.compile` cannot trace the fused kernels, but fuses this into a loop of its own."""
        settings = self.settings
        states = zip(self.parameters, gradients, self.means, self.squares, self.powers)
        for parameter, gradient, mean, square, (power_1, power_2) in states:
            if settings.kind == "adamw":
                parameter.mul_(1 - settings.rate * settings.decay)
            elif settings.decay:
                gradient = gradient + settings.decay * parameter
            mean.lerp_(gradient, 1 - settings.beta_1)
            square.lerp_(gradient.square(), 1 - settings.beta_2)
            rate = settings.rate / (1 - power_1.mul_(settings.beta_1))
            correction = (1 - power_2.mul_(settings.beta_2)).rsqrt()
            parameter.sub_(rate * mean / (square.sqrt() * correction + settings.epsilon))

    def _fused_adam(self, gradients: list[Tensor]) -> None:
        n, settings = len(gradients), self.settings
        kernel = {"adam": torch._fused_adam_, "adamw": torch._fused_adamw_}[settings.kind]
        torch._foreach_add_(self.counts[:n], 1)
        kernel(
            self.parameters[:n],
            gradients,
            self.means[:n],
            self.squares[:n],
            [],
            self.counts[:n],
            lr=settings.rate,
            beta1=settings.beta_1,
            beta2=settings.beta_2,
            weight_decay=settings.decay,
            eps=settings.epsilon,
            amsgrad=False,
            maximize=False,
        )
