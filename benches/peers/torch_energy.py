"""Convolutional DKP-PC as autograd's gradients of the energy, with `torch.optim`.

It is the reference for `torch_rule`, so it shares no code with it and caches nothing. The activation is
GELU, the output cross-entropy and the optimiser AdamW. Images are flattened in C, H, W order.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from torch_optimizer import Settings
from torch_rule import Rule


def adamw(parameters: list[Tensor], settings: Settings, decay: float) -> torch.optim.AdamW:
    return torch.optim.AdamW(parameters, settings.rate, (settings.beta_1, settings.beta_2), settings.epsilon, decay)


class Reference:
    def __init__(self, rule: Rule, weights: list[Tensor], biases: list[Tensor], feedback: list[Tensor]) -> None:
        self.rule = rule
        self.weights, self.biases, self.feedback = (
            [item.clone().requires_grad_() for item in items] for items in (weights, biases, feedback)
        )
        self.optimizers = [
            adamw(self.weights, rule.weight_optimizer, rule.weight_optimizer.decay),
            adamw(self.biases, rule.weight_optimizer, 0.0),
            adamw(self.feedback, rule.feedback_optimizer, rule.feedback_optimizer.decay),
        ]

    def step(self, x: Tensor, y: Tensor) -> list[Tensor]:
        """Returns the settled hidden states."""
        states = [x]
        for layer in range(len(self.weights) - 1):
            states.append(self._predict(layer, states).detach().requires_grad_())
        hidden = states[1:]
        if self.rule.direct != "none":
            self._direct_feedback(states, y)

        for _ in range(self.rule.inference_steps):
            for z, gradient in zip(hidden, torch.autograd.grad(self._energy(states, y), hidden)):
                z.detach().sub_(self.rule.inference_rate * gradient)

        objective = self._energy(states, y)
        if self.rule.direct != "none":
            sources = [(F.gelu(z) if self.rule.direct == "gated" else z).detach().flatten(1) for z in hidden]
            objective = objective - sum((s * sent).sum() for s, sent in zip(sources, self._sent(states, y)))
        self._descend(objective / len(x))
        return [z.detach() for z in hidden]

    def _predict(self, layer: int, states: list[Tensor]) -> Tensor:
        a = F.gelu(states[layer]) if layer else states[0]
        weight, bias = self.weights[layer], self.biases[layer]
        if weight.dim() == 4:
            return F.max_pool2d(F.conv2d(a, weight, bias, padding=1), 2)
        return a.flatten(1) @ weight + bias

    def _energy(self, states: list[Tensor], y: Tensor) -> Tensor:
        """Summed over the batch."""
        *predictions, output = (self._predict(layer, states) for layer in range(len(states)))
        errors = sum(0.5 * (z - mu).square().sum() for z, mu in zip(states[1:], predictions))
        return errors + F.cross_entropy(output, y, reduction="sum")

    def _sent(self, states: list[Tensor], y: Tensor) -> list[Tensor]:
        """e_L Ψ for every hidden state."""
        error = y - self._predict(len(states) - 1, states).detach().softmax(1)
        return [error @ psi for psi in self.feedback]

    def _direct_feedback(self, states: list[Tensor], y: Tensor) -> None:
        """Raises the agreement between each hidden prediction, activated if `gated`, and the error sent to it."""
        gated, agreement = self.rule.direct == "gated", 0.0
        for layer, sent in enumerate(self._sent(states, y)):
            mu = self._predict(layer, states).flatten(1)
            agreement += ((F.gelu(mu) if gated else mu) * sent.detach()).sum() / len(y)
        weights = self.weights[:-1]
        if gated:
            self._descend(-agreement, weights)
        else:
            for weight, gradient in zip(weights, torch.autograd.grad(agreement, weights)):
                weight.detach().add_(self.rule.direct_rate * gradient)

    def _descend(self, objective: Tensor, only: list[Tensor] | None = None) -> None:
        """An optimiser passes over the parameters that get no gradient."""
        objective.backward(inputs=only)
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
