"""Replays the reference cases through the PyTorch E-GAN that the benchmarks time."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from torch_egan_rule import MUTATIONS, Evolution, Network
from torch_optimizer import Settings

TOLERANCE = 1e-4


def tensor(values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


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
        for name, (actual, expected) in comparisons.items():
            try:
                torch.testing.assert_close(actual, [tensor(item) for item in expected], rtol=0, atol=TOLERANCE)
            except AssertionError as error:
                raise AssertionError(f"{mutation}, {name}: {error}") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="folder of JSON cases")
    folder = parser.parse_args().folder
    paths = sorted(folder.glob("*.json"))
    if not paths:
        sys.exit(f"no cases in {folder}")
    failures = 0
    for path in paths:
        try:
            replay(json.loads(path.read_text()))
        except AssertionError as error:
            failures += 1
            print(f"{path.name}: {error}", file=sys.stderr)
    print(f"{len(paths) - failures} of {len(paths)} cases match")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
