"""Reads a data set in MNIST's format: four gzipped IDX files of 28 × 28 images and their labels."""

import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

IMAGE = (1, 28, 28)
PIXELS, CLASSES = 784, 10


def read_split(folder: Path, prefix: str) -> tuple[Bytes, Bytes]:
    """The images of `train` or `t10k`, one a row, and their labels."""

    def read(name: str, header: int) -> Bytes:
        return np.frombuffer(gzip.decompress((folder / f"{prefix}-{name}.gz").read_bytes()), np.uint8, offset=header)

    images, labels = read("images-idx3-ubyte", 16).reshape(-1, PIXELS), read("labels-idx1-ubyte", 8)
    if len(images) != len(labels):
        raise ValueError(f"{prefix}: {len(images)} images but {len(labels)} labels")
    return images, labels
