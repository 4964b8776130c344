"""Direct Kolen-Pollack predictive coding in PyTorch, with hand-written updates and no autograd.

Rows are samples. Layer l predicts state l + 1 from f_l(z_l), and `feedback[l]` is the Ψ of state l + 1.
Errors are held as prediction minus value, which gives gradients their sign for free.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

import torch_setup
from torch_activations import ACTIVATIONS
from torch_layers import Dense, Layer, Switches
from torch_optimizer import Optimizer, Settings


@dataclass(frozen=True)
class Rule:
    activations: list[str]
    output: str
    direct: str
    direct_rate: float
    inference_rate: float
    inference_steps: int
    weight_optimizer: Settings
    feedback_optimizer: Settings


class Outcome(NamedTuple):
    """By-products of a step, which cost nothing to return."""

    prediction: Tensor
    states: list[Tensor]
    hidden_errors: list[Tensor]
    settled_output: Tensor


@dataclass
class Activity:
    """One batch. `errors[l]` belongs to the prediction of layer l; None stands for exactly zero."""

    target: Tensor
    states: list[Tensor]
    activated: list[Tensor]
    errors: list[Tensor | None]
    output: Tensor
    switches: list[Switches | None]
    """Those of each layer's latest prediction."""


class Network:
    def __init__(self, rule: Rule, layers: list[Layer], feedback: list[Tensor]) -> None:
        self.rule, self.layers, self.feedback = rule, layers, feedback
        self.weights, self.biases = [layer.weight for layer in layers], [layer.bias for layer in layers]
        self.activations = [ACTIVATIONS[name] for name in rule.activations]
        self.hidden = len(layers) - 1
        self.weight_optimizer = Optimizer(self.weights, rule.weight_optimizer)
        self.bias_optimizer = Optimizer(self.biases, replace(rule.weight_optimizer, decay=0.0))
        self.feedback_optimizer = Optimizer(feedback, rule.feedback_optimizer)

    def step(self, x: Tensor, y: Tensor) -> Outcome:
        """One training step. Call it with autograd off."""
        activity = self._initialise(x, y)
        prediction = activity.output
        if self.hidden:
            if self.rule.direct == "gated":
                self._gated_feedback(activity)
            elif self.rule.direct == "plain":
                self._plain_feedback(activity)
            for _ in range(self.rule.inference_steps):
                self._settle(activity)
        errors = [torch.zeros_like(z) if e is None else e for z, e in zip(activity.states[1:], activity.errors)]
        self._learn(activity, [*errors, activity.errors[-1]])
        return Outcome(prediction, activity.states[1:], errors, activity.output)

    def compiled_step(self) -> Callable[[Tensor, Tensor], Outcome]:
        optimizers = (self.weight_optimizer, self.bias_optimizer, self.feedback_optimizer)
        return torch_setup.compiled(self.step, [item for each in optimizers for item in each.traced_state()])

    def _predict(self, layer: int, activity: Activity) -> Tensor:
        prediction, activity.switches[layer] = self.layers[layer].predict(activity.activated[layer])
        return prediction

    def _weight_gradient(self, layer: int, activity: Activity, error: Tensor) -> Tensor:
        return self.layers[layer].weight_gradient(activity.activated[layer], error, activity.switches[layer])

    def _output_error(self, output: Tensor, target: Tensor) -> Tensor:
        return (output.softmax(1) if self.rule.output == "cross_entropy" else output) - target

    def _initialise(self, x: Tensor, y: Tensor) -> Activity:
        states, activated, switches = [x], [], []
        for layer, activation in zip(self.layers, self.activations):
            activated.append(activation.apply(states[-1]))
            prediction, found = layer.predict(activated[-1])
            states.append(prediction)
            switches.append(found)
        output = states.pop()
        return Activity(y, states, activated, [*[None] * self.hidden, self._output_error(output, y)], output, switches)

    def _gated_feedback(self, activity: Activity) -> None:
        z, a, errors = activity.states, activity.activated, activity.errors
        mean_error = errors[-1] / len(z[0])
        gradients = []
        for layer, psi in enumerate(self.feedback):
            gated = self.activations[layer + 1].gate(mean_error @ psi, z[layer + 1], a[layer + 1])
            gradients.append(self._weight_gradient(layer, activity, gated))
        self.weight_optimizer.step(gradients)
        # The last layer and its input have not moved, so the output error still holds.
        for layer in range(self.hidden):
            errors[layer] = self._predict(layer, activity).sub_(z[layer + 1])

    def _plain_feedback(self, activity: Activity) -> None:
        scaled_error = activity.errors[-1] * (-self.rule.direct_rate / len(activity.target))
        for layer, psi in enumerate(self.feedback):
            if isinstance(self.layers[layer], Dense):
                # The update has the output's rank, so neither it nor the new error needs a full-size product.
                factor = (scaled_error.T @ activity.activated[layer]).T
                self.weights[layer].addmm_(factor, psi)
                activity.errors[layer] = activity.activated[layer] @ factor @ psi
            else:
                self.weights[layer].add_(self._weight_gradient(layer, activity, scaled_error @ psi))
                activity.errors[layer] = self._predict(layer, activity).sub_(activity.states[layer + 1])

    def _settle(self, activity: Activity) -> None:
        z, a, errors = activity.states, activity.activated, activity.errors
        rate = self.rule.inference_rate
        # Bottom up, each state reads the error above it before that error is refreshed.
        below_moved = False
        for state in range(1, self.hidden + 1):
            own, above, activation = errors[state - 1], errors[state], self.activations[state]
            if above is None:
                continue  # Without direct feedback, the error has yet to come down this far.
            sent_down = self.layers[state].input_gradient(a[state], above, activity.switches[state])
            gradient = activation.gate(sent_down, z[state], a[state])
            if own is not None:
                gradient.sub_(own)
            z[state].sub_(gradient, alpha=rate)
            a[state] = activation.apply(z[state])
            if below_moved:
                errors[state - 1] = self._predict(state - 1, activity).sub_(z[state])
            else:
                # The prediction stands, as the first layer's always does: only the state moved.
                errors[state - 1] = gradient.mul_(rate) if own is None else own.add_(gradient, alpha=rate)
            below_moved = True
        activity.output = self._predict(self.hidden, activity)
        errors[-1] = self._output_error(activity.output, activity.target)

    def _learn(self, activity: Activity, errors: list[Tensor]) -> None:
        rows = len(activity.target)
        means = [error / rows for error in errors]
        self.weight_optimizer.step([self._weight_gradient(layer, activity, mean) for layer, mean in enumerate(means)])
        self.bias_optimizer.step([layer.bias_gradient(mean) for layer, mean in zip(self.layers, means)])
        if self.hidden and self.rule.direct != "none":
            sources = activity.activated if self.rule.direct == "gated" else activity.states
            self.feedback_optimizer.step([means[-1].T @ source for source in sources[1:]])
