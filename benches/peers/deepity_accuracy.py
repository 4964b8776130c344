"""Times Deepity's 784-512-10 DKPPCN to a test accuracy on Fashion-MNIST.

The rates, optimisers, pixel scaling and softened targets are those of Deepity's own DKPPCN example,
examples/mnist_dkppcn.py. That example puts its sigmoid last, which in this release leaves the hidden
layer linear and learns next to nothing. Progress goes to stderr and the result, as JSON, to stdout.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
from deepity import DKPPCN, Linear, Sigmoid
from numpy.typing import NDArray

import idx
from deepity_step import train_step
from idx import CLASSES, PIXELS

Floats = NDArray[np.float32]
Labels = NDArray[np.uint8]

HIDDEN = 512
BATCH = 250
STEPS = 2
LEARNING_RATE = 3.73e-3
INFERENCE_RATE = 0.15
FEEDBACK_RATE = 1e-3
WEIGHT_DECAY = 1e-4
RATE_DECAY = 0.94
TARGET_MARGIN = 1e-3


def read_split(folder: Path, prefix: str) -> tuple[Floats, Labels]:
    images, labels = idx.read_split(folder, prefix)
    if len(labels) % BATCH:
        sys.exit(f"{prefix}: Deepity needs whole batches of {BATCH}")
    return images.astype(np.float32) / 255, labels


def build(seed: int) -> DKPPCN:
    network = DKPPCN(Linear(PIXELS, HIDDEN), Sigmoid(), Linear(HIDDEN, CLASSES), batch_size=BATCH)
    network.configure(
        learning_rate=LEARNING_RATE,
        inference_rate=INFERENCE_RATE,
        feedback_rate=FEEDBACK_RATE,
        lmbda=WEIGHT_DECAY,
        optimizer="ADAMW",
        psi_optimizer="ADAMW",
    )
    network.randomize_weights(seed)
    return network


def train_epoch(network: DKPPCN, epoch: int, images: Floats, targets: Floats, rng: np.random.Generator) -> None:
    network.set_learning_rate(LEARNING_RATE * RATE_DECAY**epoch)
    network.set_feedback_rate(FEEDBACK_RATE * RATE_DECAY**epoch)
    for rows in rng.permutation(len(images)).reshape(-1, BATCH):
        train_step(network, images[rows], targets[rows], STEPS)


def evaluate(network: DKPPCN, images: Floats, labels: Labels) -> float:
    guesses = [
        network.predict(batch, STEPS).reshape(BATCH, CLASSES).argmax(1) for batch in images.reshape(-1, BATCH, PIXELS)
    ]
    return float(np.mean(np.concatenate(guesses) == labels))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder of the four gzipped IDX files")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--target", type=float, default=0.89, help="test accuracy, from 0 to 1")
    parser.add_argument("--seed", type=int, default=7)
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    images, labels = read_split(arguments.data, "train")
    test = read_split(arguments.data, "t10k")
    targets = np.where(np.eye(CLASSES, dtype=bool), 1 - TARGET_MARGIN, TARGET_MARGIN).astype(np.float32)[labels]
    network, rng = build(arguments.seed), np.random.default_rng(arguments.seed)

    seconds, accuracy = 0.0, 0.0
    seconds_to_target: float | None = None
    epochs_to_target: int | None = None
    for epoch in range(arguments.epochs):
        start = time.perf_counter()
        train_epoch(network, epoch, images, targets, rng)
        seconds += time.perf_counter() - start
        accuracy = evaluate(network, *test)
        print(f"epoch {epoch + 1}: {accuracy:.2%} after {seconds:.1f} s", file=sys.stderr)
        if epochs_to_target is None and accuracy >= arguments.target:
            seconds_to_target, epochs_to_target = seconds, epoch + 1

    result = {
        "seconds_to_target": seconds_to_target,
        "epochs_to_target": epochs_to_target,
        "final_accuracy": accuracy,
        "train_seconds": seconds,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
