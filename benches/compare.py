"""The runs of `benches/compare`. Within each seed the methods take turns, so that the machine's drift falls on all alike."""

import json
import re
import statistics
from collections import defaultdict
from pathlib import Path

from matplotlib import pyplot, ticker

from accuracy import SEEDS, last_lines

PAGE, PICTURE = Path("docs/which-rule.md"), Path("docs/which-rule.svg")
NETWORKS = {
    "Dense": "--network dense --depth 8 --width 128",
    "Residual": "--network residual --depth 32 --width 64",
    "Convolutional": "--network convolutional --width 16",
}
METHODS = "backprop primed gated plain sweep error-based spiking lagrangian pc incremental nudged monte-carlo bidirectional".split()
# Where a method's own rates did worse on held-out training data.
TUNED = {
    ("Dense", "plain"): "--direct-rate 1e-5",
    ("Dense", "incremental"): "--learning-rate 5e-4",
    ("Dense", "bidirectional"): "--learning-rate 3e-4",
    ("Convolutional", "lagrangian"): "--inference-rate 0.1",
}
# Burn's own convolutions take more than six minutes for that epoch. `sweep` has the same gradient.
LEFT_OUT = ("Convolutional", "backprop")

# By network and method: the accuracy in percent, and the seconds of training.
Results = dict[tuple[str, str], tuple[float, float]]


def measure() -> Results:
    runs = defaultdict(list)
    for network, flags in NETWORKS.items():
        for seed in SEEDS:
            for method in (name for name in METHODS if (network, name) != LEFT_OUT):
                command = f"deep --data FASHION {flags} --method {method} {TUNED.get((network, method), '')} --json"
                run = json.loads(last_lines(command, (seed,))[0])
                runs[network, method].append((100 * run["test_accuracy"], run["train_seconds"]))
                print(network, method, seed, *runs[network, method][-1], flush=True)
    return {key: tuple(map(statistics.mean, zip(*seeds))) for key, seeds in runs.items()}


def table(results: Results) -> str:
    cells = {key: f"{accuracy:.1f}% in {seconds:.1f} s" for key, (accuracy, seconds) in results.items()}
    rows = [["`--method`", *NETWORKS], ["---"] * (1 + len(NETWORKS))]
    for method in METHODS:
        rows.append([f"`{method}`", *(cells.get((network, method), "not run") for network in NETWORKS)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(results: Results) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "backburn"})
    figure, panels = pyplot.subplots(1, len(NETWORKS), figsize=(12, 4), layout="constrained")
    for panel, network in zip(panels, NETWORKS):
        for index, (method, marker) in enumerate(zip(METHODS, "*osD^v<>PXphd", strict=True)):
            accuracy, seconds = results.get((network, method), ([], []))
            panel.plot(seconds, accuracy, marker, color=f"C{index}" if index else "black", markersize=9, alpha=0.8, label=method)
        panel.set(title=network, xscale="log", xlabel="training time (s)", ylabel="test accuracy (%)")
        panel.xaxis.set(major_locator=ticker.LogLocator(subs=(1, 2, 5)), minor_locator=ticker.NullLocator())
        panel.xaxis.set_major_formatter("{x:g}")
        panel.grid(alpha=0.3)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(PICTURE, metadata={"Date": None})


if __name__ == "__main__":
    measured = measure()
    draw(measured)
    PAGE.write_text(re.sub(r"(?m)(^\|.*\n)+", lambda _: table(measured) + "\n", PAGE.read_text(), count=1))
