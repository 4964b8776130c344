"""Times shuffled Fashion-MNIST epochs of PyTorch's DataLoader over a TensorDataset.

usage: python loader.py FOLDER BATCH WORKERS

The images are standardised f32 beforehand, so the loader only gathers them.
"""

import gzip
import sys
import time
from pathlib import Path

import process
import protocol


def main() -> None:
    folder, batch, workers = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    replies = protocol.reserve_stdout()
    process.keep_freed_memory()

    import torch
    from torch.utils.data import DataLoader, TensorDataset

    def read(name: str, header: int) -> torch.Tensor:
        content = bytearray(gzip.decompress((folder / f"train-{name}.gz").read_bytes()))
        return torch.frombuffer(content, dtype=torch.uint8, offset=header)

    images = read("images-idx3-ubyte", 16).view(-1, 784).float()
    dataset = TensorDataset((images - images.mean()) / images.std(), read("labels-idx1-ubyte", 8).long())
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
