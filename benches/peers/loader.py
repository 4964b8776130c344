"""Times shuffled Fashion-MNIST epochs of PyTorch's DataLoader over a TensorDataset.

usage: python loader.py FOLDER BATCH WORKERS

The images are standardised f32 beforehand, so the loader only gathers them.
"""

import sys
import time
from pathlib import Path

import idx
import process
import protocol


def main() -> None:
    folder, batch, workers = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    replies = protocol.reserve_stdout()
    process.keep_freed_memory()

    import torch
    from torch.utils.data import DataLoader, TensorDataset

    pixels, labels = idx.read_split(folder, "train")
    images = torch.tensor(pixels, dtype=torch.float32)
    dataset = TensorDataset((images - images.mean()) / images.std(), torch.tensor(labels, dtype=torch.int64))
    loader = DataLoader(dataset, batch, shuffle=True, num_workers=workers, persistent_workers=workers > 0)

    def timed(epochs: int) -> float:
        start = time.perf_counter()
        for _ in range(epochs):
            for _ in loader:
                pass
        return time.perf_counter() - start

    protocol.serve(replies, timed)


if __name__ == "__main__":
    main()
