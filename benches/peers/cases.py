"""What the checks of the PyTorch peers share: comparing with a reference case, and running a folder of them."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor

TOLERANCE = 1e-4


def tensor(values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def compare(place: str, comparisons: dict[str, tuple[list[Tensor], list[Any]]]) -> None:
    """Raises AssertionError at the first value that differs."""
    for name, (actual, expected) in comparisons.items():
        try:
            torch.testing.assert_close(actual, [tensor(item) for item in expected], rtol=0, atol=TOLERANCE)
        except AssertionError as error:
            raise AssertionError(f"{place}, {name}: {error}") from None


def replay_all(folder: Path, replay: Callable[[dict[str, Any]], None]) -> NoReturn:
    """Exits with a failure if a case differs, or if there is none."""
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
