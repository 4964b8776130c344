"""The data that every peer is timed on."""

import numpy as np
from numpy.typing import NDArray

from job import Job

Array = NDArray[np.float32]

BATCHES = 8


def batches(job: Job) -> list[tuple[Array, Array]]:
    """Standard normal inputs, one a row, with random one-hot targets."""
    rng = np.random.default_rng(0)
    one_hot = np.eye(job.sizes[-1], dtype=np.float32)
    return [
        (
            rng.standard_normal((job.batch, job.widths[0]), dtype=np.float32),
            one_hot[rng.integers(len(one_hot), size=job.batch)],
        )
        for _ in range(BATCHES)
    ]
