"""What a peer is asked to time, and what it hands back."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

# Small enough that no peer diverges, or memorises its few batches until its gradients underflow.
LEARNING_RATE = 1e-5
DIRECT_RATE = 1e-4
INFERENCE_RATE = 0.03
ADAMW_DECAY = 0.1


@dataclass(frozen=True)
class Job:
    """One network and training rule. A peer ignores the fields of the rule that mean nothing to it."""

    peer: str
    sizes: Sequence[int]
    """The widths of the dense part, from its input to the output."""

    activation: str = "sigmoid"
    direct: str = "none"
    optimizer: str = "adam"
    output: str = "squared"
    batch: int = 250
    steps: int = 1
    threads: int = 1
    compile: bool = False
    device: str = "cpu"
    graphed: bool = False
    """Whether the whole step is captured once, and replayed as a CUDA graph."""

    tf32: bool = False
    image: Sequence[int] = ()
    """Channels, height and width of the input to the convolutions."""

    convolutions: Sequence[int] = ()
    """The output channels of each 3 × 3 convolution, which 2 × 2 max pooling follows."""

    channels_last: bool = False
    residual: bool = False
    model: str | None = None
    """One of `torch_images.MODELS`, on `image`. Then `sizes` holds the input's width and the output's alone."""

    width: int = 0
    """The channels of that model's first convolution."""

    cuts: object = None
    """Where backburn cuts that model. No peer reads it."""

    segments: int = 0
    """Unless it is 0, that model runs under `checkpoint_sequential` with this many segments."""

    def __post_init__(self) -> None:
        self.require("direct", "gated", "plain", "none", "primed")
        if self.direct == "primed":
            self.require("peer", "torch_backprop")
        self.require("optimizer", "adam", "adamw")
        self.require("output", "cross_entropy", "squared")
        if len(self.sizes) < 2 or min(self.sizes) < 1:
            raise ValueError(f"sizes must be two or more positive widths, not {self.sizes}")
        if self.batch < 1 or self.threads < 1 or self.steps < 0:
            raise ValueError("batch and threads must be positive, and steps not negative")
        self.require("device", "cpu", "cuda")
        if self.graphed:
            self.require("device", "cuda")
            self.require("peer", "torch_backprop")
        if self.convolutions or self.device != "cpu":
            self.require("peer", "torch_backprop", "torch_dkp")
        if self.convolutions:
            if len(self.image) != 3 or min(*self.image, *self.convolutions) < 1:
                raise ValueError("convolutions need positive channels, and an image of channels, height and width")
            if math.prod(self.images[-1]) != self.sizes[0]:
                raise ValueError(f"sizes must start with the flattened {self.images[-1]}, not {self.sizes[0]}")
        if self.model:
            self.require("peer", "torch_backprop", "pcx")
            if self.width < 1 or len(self.image) != 3 or list(self.sizes[:-1]) != [math.prod(self.image)]:
                raise ValueError("a model needs a width, an image, and as sizes the flattened image and the classes")
        if self.segments:
            self.require("peer", "torch_backprop")
            if self.segments < 0 or not self.model:
                raise ValueError("checkpointing needs a model, and a positive number of segments")
        if self.residual:
            self.require("peer", "torch_backprop")
            if self.convolutions or len(set(self.sizes[1:-1])) != 1:
                raise ValueError("a residual network needs hidden states of one width, and no convolutions")

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text))

    @property
    def warm_up_steps(self) -> int:
        """A step of an image model may take seconds."""
        return 1 if self.model else 20

    @property
    def decay(self) -> float:
        return ADAMW_DECAY if self.optimizer == "adamw" else 0.0

    @property
    def images(self) -> list[tuple[int, int, int]]:
        """The shapes of the input and of each convolution's pooled output, if there are convolutions."""
        if not self.convolutions:
            return []
        first, height, width = self.image
        return [(n, height >> depth, width >> depth) for depth, n in enumerate([first, *self.convolutions])]

    @property
    def widths(self) -> list[int]:
        """The flattened width of every state, from the input to the output."""
        return [*map(math.prod, self.images[:-1]), *self.sizes]

    def require(self, field: str, *choices: str) -> None:
        """Refuses a job rather than time something else under its name."""
        value = getattr(self, field)
        if value not in choices:
            raise ValueError(f"{self.peer}: {field} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class Trainer:
    """A peer that is ready to train."""

    batches: Sequence[tuple[Any, Any]]
    """Inputs and targets, already in the peer's own array type."""

    step: Callable[[Any, Any], object]
    """One training step on one of `batches`."""

    weights: Callable[[], Sequence[Any]]
    """The current weights, as anything that NumPy can read."""

    wait: Callable[[], object] = lambda: None
    """Blocks until every step has finished, for peers that dispatch asynchronously."""
