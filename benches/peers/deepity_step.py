"""The cheapest way to take a training step through Deepity's public interface."""

import numpy as np
from deepity import DKPPCN
from numpy.typing import NDArray


def train_step(network: DKPPCN, x: NDArray[np.float32], y: NDArray[np.float32], steps: int) -> None:
    """Gives the same weights as `DKPPCN.train_step`, less its copy of the batch and its energy pass."""
    output = network.get_terminal_layer()
    network.reset_state()
    network.clamp_input(x.ravel())
    output.clamp_state(y.ravel())
    network.project_forward()
    network.calculate_terminal_error()
    network.direct_feedback_update()
    for _ in range(steps):
        network.step(False)
    network.update_weights()
    output.unclamp_state()
