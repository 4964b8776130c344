"""Replays the reference cases through the PyTorch E-GAN that the benchmarks time."""

import argparse
from pathlib import Path
from typing import Any

import torch

from cases import compare, replay_all, tensor
from torch_egan_rule import MUTATIONS, Evolution, Network
from torch_optimizer import Settings


def load(case: dict[str, Any]) -> Evolution:
    def network(name: str) -> Network:
        return Network([tensor(item) for item in case[name]], torch.tanh_, Settings("sgd", case["rate"]))

    return Evolution([network("generator")], network("discriminator"), case["gamma"])


def replay(case: dict[str, Any]) -> None:
    """Raises AssertionError at the first value that differs."""
    evolution = load(case)
    losses = evolution.vary(tensor(case["noise"]))
    scores = evolution.score(tensor(case["evaluation_noise"]), tensor(case["real"]))
    for mutation, child, loss, score in zip(MUTATIONS, evolution.children, losses, scores, strict=True):
        reference = case["children"][mutation]
        comparisons = {
            "loss": ([loss], [reference["loss"]]),
            "parameters": (child.parameters, reference["parameters"]),
            **{name: ([tensor(value)], [reference[name]]) for name, value in score._asdict().items()},
        }
        compare(mutation, comparisons)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="folder of JSON cases")
    replay_all(parser.parse_args().folder, replay)


if __name__ == "__main__":
    main()
