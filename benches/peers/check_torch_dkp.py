"""Replays the reference cases through the PyTorch rule that the benchmarks time."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from torch_optimizer import Settings
from torch_rule import Network, Outcome, Rule

TOLERANCE = 1e-4


def tensor(values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def load(case: dict[str, Any]) -> Network:
    rule = Rule(
        activations=case["activations"],
        output=case["output"],
        direct=case["direct"],
        direct_rate=case["direct_rate"],
        inference_rate=case["inference_rate"],
        inference_steps=case["inference_steps"],
        weight_optimizer=Settings(**case["weight_optimizer"]),
        feedback_optimizer=Settings(**case["feedback_optimizer"]),
    )
    return Network(rule, **{name: [tensor(item) for item in items] for name, items in case["initial"].items()})


def energy(outcome: Outcome, target: Tensor, output: str) -> Tensor:
    if output == "cross_entropy":
        loss = -(target * outcome.settled_output.log_softmax(1)).sum()
    else:
        loss = 0.5 * (target - outcome.settled_output).square().sum()
    return (loss + sum(0.5 * error.square().sum() for error in outcome.hidden_errors)) / len(target)


@torch.inference_mode()
def replay(case: dict[str, Any], compiled: bool) -> None:
    """Raises AssertionError at the first value that differs."""
    network = load(case)
    step = network.compiled_step() if compiled else network.step
    for index, batch in enumerate(case["batches"]):
        target = tensor(batch["target"])
        outcome = step(tensor(batch["input"]), target)
        comparisons = {
            "prediction": ([outcome.prediction], [batch["prediction"]]),
            "states": (outcome.states, batch["states"]),
            "energy": ([energy(outcome, target, case["output"])], [batch["energy"]]),
            **{name: (getattr(network, name), items) for name, items in batch["after"].items()},
        }
        for name, (actual, expected) in comparisons.items():
            try:
                torch.testing.assert_close(actual, [tensor(item) for item in expected], rtol=0, atol=TOLERANCE)
            except AssertionError as error:
                raise AssertionError(f"batch {index}, {name}: {error}") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="folder of JSON cases")
    parser.add_argument("--compile", action="store_true", help="go through torch.compile, which is slow to start")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.json"))
    if not paths:
        sys.exit(f"no cases in {arguments.folder}")
    failures = 0
    for path in paths:
        try:
            replay(json.loads(path.read_text()), arguments.compile)
        except AssertionError as error:
            failures += 1
            print(f"{path.name}: {error}", file=sys.stderr)
    print(f"{len(paths) - failures} of {len(paths)} cases match")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
