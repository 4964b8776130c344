"""Runs the examples over three seeds, and prints the accuracy figures of docs/benchmarks.md.

usage: python3 benches/accuracy.py [SECTION…]

It needs `cargo build --release --examples` first, and Fashion-MNIST in BACKBURN_FASHION.
The sections `dcgan`, `cifar`, `cuts` and `language` run only when named. The last three need the folder of CIFAR-10's binary files in BACKBURN_CIFAR,
and the file of tiny Shakespeare in BACKBURN_TEXT.
"""

import json
import os
import re
import resource
import statistics
import subprocess
import sys

FASHION = os.environ.get("BACKBURN_FASHION", "/usr/share/datasets/fashion-mnist")
SEEDS = (0, 1, 2)
MODES = ("modes", "high_quality", "reverse_kl", "spread", "train_seconds")
TRIAL_GENERATIONS = 300
OPTIONS = (
    "",
    "--plain-gan",
    "--noise-centers 0",
    "--instance-noise 0",
    "--diversity distance",
    "--packing 2",
    "--population 2",
    "--population 2 --crossover",
    "--population 2 --selection per_parent --mixture",
)


def outputs(command: str, seeds: tuple[int, ...] = SEEDS) -> list[list[str]]:
    example, *flags = command.split()
    flags = [os.environ[flag] if flag.startswith("BACKBURN_") else FASHION if flag == "FASHION" else flag for flag in flags]
    runs = ([f"target/release/examples/{example}", *flags, "--seed", str(seed)] for seed in seeds)
    return [subprocess.run(run, check=True, capture_output=True, text=True).stdout.splitlines() for run in runs]


def last_lines(command: str, seeds: tuple[int, ...] = SEEDS) -> list[str]:
    return [lines[-1] for lines in outputs(command, seeds)]


def summary(values: list[float]) -> str:
    return f"{statistics.mean(values):.4g} ({', '.join(f'{value:.4g}' for value in values)})"


def report(command: str, *fields: str, seeds: tuple[int, ...] = SEEDS) -> list[dict]:
    runs = [json.loads(line) for line in last_lines(f"{command} --json", seeds)]
    print(command, *(f"{field} {summary([run[field] for run in runs])}" for field in fields), sep="\n  ", flush=True)
    return runs


def classify() -> None:
    wide = "--data FASHION --hidden 512 --batch 250 --epochs 15"
    deep = f"--data FASHION --hidden {','.join(['128'] * 8)} --steps 1 --batch 128 --epochs 3"
    for flags, rules in (("", "primed gated"), (wide, "primed gated plain none"), (deep, "primed gated none")):
        for rule in rules.split():
            report(f"classify {flags} --direct {rule}", "test_accuracy", "train_seconds")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MiB")


def holding() -> None:
    """Deep and long runs, which must end near backprop and near their own best epoch."""
    hidden = {depth: f"--hidden {','.join(['64'] * depth)}" for depth in (2, 8, 16, 32)}
    networks = [f"{flags} --epochs {epochs}" for flags in hidden.values() for epochs in (20, 100)]
    networks.append(f"--data FASHION --hidden {','.join(['128'] * 8)} --epochs 10")
    commands = [f"{flags} {way}" for flags in networks for way in ("--direct primed", "--direct gated", "--backprop")]
    for command in [*commands, "--direct plain --epochs 300"]:
        runs = report(f"classify {command}", "test_accuracy")
        losses = [max(epoch["accuracy"] for epoch in run["epochs"]) - run["test_accuracy"] for run in runs]
        print(f"  below the best epoch {summary(losses)}")


def race() -> None:
    """The schedule anneals over the whole run, so a short run reaches 89% soonest."""
    for flags in ("--direct gated --epochs 9", "--direct plain --epochs 6"):
        runs = report(f"classify --data FASHION --hidden 512 --batch 250 {flags}", "test_accuracy")
        reached = [next((epoch["seconds"] for epoch in run["epochs"] if epoch["accuracy"] >= 0.89), None) for run in runs]
        print(f"  seconds to 89% {reached}")


def control(command: str, runs: list[dict], *fields: str, seeds: tuple[int, ...] = SEEDS) -> list[dict]:
    """One generator gets as many generations as fit into the time of these runs."""
    trial = json.loads(outputs(f"{command} --control --generations {TRIAL_GENERATIONS} --json", (0,))[0][-1])
    seconds = statistics.mean(run["train_seconds"] for run in runs)
    return report(f"{command} --control --generations {round(TRIAL_GENERATIONS * seconds / trial['train_seconds'])}", *fields, seeds=seeds)


def evolve() -> None:
    for data in ("grid", "ring", "grid10", "uneven"):
        runs = report(f"evolve --data {data}", *MODES)
        for flags in ("", "--no-placement"):
            control(f"evolve --data {data} {flags}", runs, *MODES)
    for data in ("grid10", "uneven"):
        report(f"evolve --data {data} --no-selection", *MODES)


def pictures(command: str, seeds: tuple[int, ...]) -> None:
    fields = ("frechet", "real_frechet", "mmd", "train_seconds")
    runs = report(command, *fields, seeds=seeds)
    for results in (runs, control(command, runs, *fields, seeds=seeds)):
        print(f"  rarest class {summary([min(run['class_shares']) for run in results])}")


def digits() -> None:
    pictures("evolve --data digits", SEEDS)


def dcgan() -> None:
    """One seed, since each run is long."""
    pictures("evolve --data FASHION --model dcgan", (0,))


def egan() -> None:
    """The plain GAN gets as many generations as fit into the same time."""
    for data in ("ring", "grid"):
        report(f"evolve --scheme egan --data {data}", *MODES)
        report(f"evolve --scheme egan --data {data} --plain-gan --generations 20000", *MODES)
    for flags in OPTIONS:
        report(f"evolve --scheme egan --data grid --generations 2000 {flags}", "modes", "high_quality", "reverse_kl")


def convolution() -> None:
    for rule in ("primed", "gated"):
        report(f"convolve --data FASHION --direct {rule}", "test_accuracy", "train_seconds")


def on_cifar(model: str) -> None:
    """One seed, since each run is long."""
    report(f"convolve --data BACKBURN_CIFAR --batch 128 --epochs 10 --model {model}", "test_accuracy", seeds=(0,))


def cifar() -> None:
    for flags in ("", "--steps 2 --inference-rate 0.8", "--method gated"):
        on_cifar(f"vgg5 {flags}")


def cuts() -> None:
    for flags in ("", "--cuts 1", "--cuts 3", "--cuts all"):
        on_cifar(f"resnet18 {flags}")


def language() -> None:
    for flags in ("--method backprop", "", "--cuts 2", "--cuts 2 --readout block"):
        print(flags, outputs(f"language --data BACKBURN_TEXT --blocks 6 {flags} --json", (0,))[0][-1], flush=True)


def depth() -> None:
    for method in ("backprop", "sweep", "gated", "primed", "error-based"):
        report(f"deep --data FASHION --depth 128 --method {method}", "test_accuracy", "train_seconds")


def settling() -> None:
    """The Lagrangian's time grows with the square of the depth, so its network is narrower."""
    for method in ("lagrangian", "sweep"):
        report(f"deep --data FASHION --depth 128 --width 32 --method {method}", "test_accuracy", "train_seconds")


def beyond() -> None:
    drawing = [f"generate --method {method} --plot target/generate.svg" for method in ("monte-carlo", "bidirectional")]
    for command in (*drawing, "head", "recall --data FASHION --plot target/recall.svg", "track"):
        for lines in zip(*outputs(command)):
            figures = [float(re.search(r"[\d.]+", line.rpartition(":")[2])[0]) for line in lines]
            print(f"{lines[0].rpartition(':')[0]}: {summary(figures)}", flush=True)


def others() -> None:
    for command in ("regress", "vowels"):
        figures = [[float(number) for number in re.findall(r"\d+\.\d+", line)] for line in last_lines(command)]
        print(command, *(summary(list(column)) for column in zip(*figures)), sep="\n  ", flush=True)


if __name__ == "__main__":
    known = (classify, holding, race, convolution, depth, settling, beyond, evolve, digits, egan, others)
    sections = {section.__name__: section for section in (*known, cifar, cuts, language, dcgan)}
    for name in sys.argv[1:] or [section.__name__ for section in known]:
        sections[name]()
