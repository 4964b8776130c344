"""Trains a convolutional network on Fashion-MNIST by PyTorch's backprop, and prints its accuracy as JSON.

Two 3 × 3 convolutions of 16 and 32 channels, each with 2 × 2 max pooling, then 1568-128-10. GELU,
cross-entropy, AdamW with no decay on the biases, and a warm-up followed by a cosine.
"""

import argparse
import json
import math
import time
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

import idx
import process
import torch_models
import torch_setup
from job import ADAMW_DECAY, Job
from torch_models import Model

CONVOLUTIONS = [16, 32]
SIZES = [1568, 128, idx.CLASSES]
WARM_UP = 0.03
EVALUATION_BATCH = 250

Split = tuple[Tensor, Tensor]


def read_splits(folder: Path, validate: bool) -> tuple[Split, Split]:
    """The rows to train on and the rows to score, standardised by the mean and deviation of the former."""

    def read(prefix: str) -> Split:
        images, labels = idx.read_split(folder, prefix)
        return torch.tensor(images, dtype=torch.float32), torch.tensor(labels, dtype=torch.int64)

    images, labels = read("train")
    if validate:
        # Every seed holds out the same rows.
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
        held, kept = order.tensor_split([len(labels) // 10])
        training, scored = (images[kept], labels[kept]), (images[held], labels[held])
    else:
        training, scored = (images, labels), read("t10k")
    deviation, mean = torch.std_mean(training[0])
    for images, _ in (training, scored):
        images.sub_(mean).div_(deviation)
    return training, scored


def rate_factor(step: int, total: int) -> float:
    """backburn's default schedule."""
    rising = round(WARM_UP * total)
    if step < rising:
        return (step + 1) / rising
    return 0.5 + 0.5 * math.cos(math.pi * (step - rising) / (total - rising))


def train(model: Model, images: Tensor, labels: Tensor, epochs: int, batch: int, rate: float) -> float:
    """Returns the seconds that the epochs took."""
    groups = [{"params": model.weights, "weight_decay": ADAMW_DECAY}, {"params": model.biases, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, lr=rate, fused=True)
    total = epochs * math.ceil(len(labels) / batch)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, total))
    start = time.perf_counter()
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).split(batch):
            optimizer.zero_grad()
            F.cross_entropy(model.forward(images.index_select(0, rows)), labels[rows]).backward()
            optimizer.step()
            schedule.step()
    return time.perf_counter() - start


@torch.inference_mode()
def evaluate(model: Model, images: Tensor, labels: Tensor) -> float:
    guesses = torch.cat([model.forward(batch).argmax(1) for batch in images.split(EVALUATION_BATCH)])
    return int((guesses == labels).sum()) / len(labels)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="folder of the four gzipped IDX files")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--rate", type=float, default=2e-3)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--validate", action="store_true", help="score a held-out tenth of the training set")
    arguments = parser.parse_args()
    for name in ("epochs", "batch", "rate", "threads"):
        if not 0 < getattr(arguments, name) < math.inf:
            parser.error(f"--{name} must be positive and finite")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    job = Job(
        "torch_backprop",
        SIZES,
        activation="gelu",
        threads=arguments.threads,
        image=idx.IMAGE,
        convolutions=CONVOLUTIONS,
        channels_last=True,
    )
    process.keep_freed_memory()
    torch_setup.configure(job, arguments.seed)
    training, scored = read_splits(arguments.folder, arguments.validate)
    model = torch_models.feedforward(job)
    seconds = train(model, *training, arguments.epochs, arguments.batch, arguments.rate)
    name = "validation_accuracy" if arguments.validate else "test_accuracy"
    print(json.dumps({name: evaluate(model, *scored), "train_seconds": seconds}))


if __name__ == "__main__":
    main()
