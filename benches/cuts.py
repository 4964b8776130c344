"""Draws docs/cuts.svg, accuracy against peak memory, from the table under "Cuts" in docs/benchmarks.md.

usage: python3 benches/cuts.py

It needs matplotlib. `benches/accuracy.py cuts` and `benches/run memory` measure what the table holds.
"""

import re
from pathlib import Path

from matplotlib import pyplot

PAGE, PICTURE = Path("docs/benchmarks.md"), Path("docs/cuts.svg")


def points() -> list[tuple[str, float, float]]:
    """Each row's name, accuracy in percent and peak memory in MB."""
    section = PAGE.read_text().partition("\n## Cuts\n")[2]
    table = re.search(r"(?m)(^\|.*\n)+", section)[0]
    rows = [line.strip("|").split("|") for line in table.splitlines()[2:]]
    return [(name.strip().replace("`", ""), float(accuracy), float(memory.split()[0])) for name, accuracy, memory, *_ in rows]


def draw() -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "backburn"})
    figure, panel = pyplot.subplots(figsize=(8, 3.5), layout="constrained")
    for (name, accuracy, memory), marker in zip(points(), "osD^v<>PX", strict=False):
        panel.plot(memory, accuracy, marker, markersize=9, label=name, **({"color": "black"} if "PyTorch" in name else {}))
    panel.set(title="ResNet-18 of width 16 on CIFAR-10", xlabel="peak memory (MB)", ylabel="test accuracy (%)")
    panel.set_xlim(left=0)
    panel.grid(alpha=0.3)
    figure.legend(loc="outside right center")
    figure.savefig(PICTURE, metadata={"Date": None})


if __name__ == "__main__":
    draw()
