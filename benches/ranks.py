"""Times the examples on one rank and on two, of one thread each, in turns.

usage: python benches/ranks.py [batch] [resnet] [dense]

It needs `cargo build --release --features mpi --examples` first. `batch` splits the batch on shared memory, and needs Fashion-MNIST in
BACKBURN_FASHION. The other two split a network's layers, also over a slow link. They need the peers' Python, and root.
"""

import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import link
from accuracy import FASHION

ROUNDS = 3
BATCH = 128
SHARED = "mpirun --mca btl self,vader --mca oob_tcp_if_include lo --oversubscribe".split()
BITS_PER_SECOND, DELAY = 1e9, 0.02
NETWORKS = {
    "resnet": ("convolve --model resnet18 --augment none", (3, 32, 32)),
    "dense": ("deep --network dense --depth 32 --width 512", (784,)),
}
# Pins a rank to the core of its number, and prints its peak memory.
RANK = (
    "import os, resource, subprocess, sys; os.sched_setaffinity(0, [int(os.environ['OMPI_COMM_WORLD_RANK'])]);"
    "code = subprocess.call(sys.argv[1:]); print('peak', resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr); sys.exit(code)"
)


class Run(NamedTuple):
    results: dict[str, float]
    bytes_sent: int
    peak_megabytes: float


def launch(mpirun: list[str], ranks: int, program: list[str]) -> Run:
    options = ["--allow-run-as-root", "--bind-to", "none", "-x", "RAYON_NUM_THREADS=1", "-n", str(ranks)]
    done = subprocess.run([*mpirun, *options, sys.executable, "-c", RANK, *program], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    sent = re.search(r"sent (\d+) bytes", done.stderr)
    peak = max(map(int, re.findall(r"peak (\d+)", done.stderr))) / 1024
    return Run(json.loads(done.stdout.splitlines()[-1]), int(sent[1]) if sent else 0, peak)


def example(command: str) -> list[str]:
    name, *flags = command.split()
    return [str(Path(f"target/release/examples/{name}").resolve()), *flags, "--json"]


def compare(command: str, steps: int) -> None:
    rounds = [[launch(SHARED, ranks, example(command)) for ranks in (1, 2)] for _ in range(ROUNDS)]
    gain = statistics.median(one.results["train_seconds"] / two.results["train_seconds"] for one, two in rounds)
    alone = statistics.median(one.results["train_seconds"] for one, _ in rounds)
    sent = rounds[0][1].bytes_sent / steps
    print(f"{command}\n  {1e3 * alone / steps:.1f} ms a step alone, speed-up {gain:.2f}, {sent:.0f} bytes a step", flush=True)


def split_batches() -> None:
    for direct, batch in (("gated", 250), ("plain", 250), ("gated", 2000), ("plain", 2000)):
        flags = f"--data {FASHION} --hidden 512 --epochs 1 --direct {direct} --batch {batch}"
        compare(f"classify {flags}", math.ceil(60_000 / batch))
    compare("evolve --scheme egan --population 4 --generations 100", 100)


def random_data(folder: str, shape: tuple[int, ...], steps: int) -> Path:
    import numpy as np

    generator, path = np.random.default_rng(0), Path(folder, f"{steps}.npz")
    arrays = {}
    for part, rows in (("train", steps * BATCH), ("test", BATCH)):
        arrays |= {f"x_{part}": generator.integers(256, size=(rows, *shape), dtype=np.uint8), f"y_{part}": np.arange(rows) % 10}
    np.savez(path, **arrays)
    return path


def split_layers(name: str, slow: list[str]) -> None:
    command, shape = NETWORKS[name]
    command += f" {os.environ.get('BACKBURN_FLAGS', '')} --batch {BATCH} --epochs 1 --steps 0"
    peer = [sys.executable, str(Path("benches/peers/torch_pipeline.py").resolve()), name, "--batch", str(BATCH)]
    with tempfile.TemporaryDirectory() as folder:
        # A fit waits for all ranks once in 100 steps. Over the slow link, a split batch needs far fewer to be timed.
        layers = example(f"{command} --data {random_data(folder, shape, 100)} --split layers")
        batch = example(f"{command} --data {random_data(folder, shape, 100)} --split batch")
        few_batches = example(f"{command} --data {random_data(folder, shape, 5)} --split batch")
        ways: dict[str, Callable[[], Run]] = {
            "one rank": lambda: launch(SHARED, 1, layers),
            "layers, shared memory": lambda: launch(SHARED, 2, layers),
            "batch, shared memory": lambda: launch(SHARED, 2, batch),
            "layers, slow link": lambda: launch(slow, 2, layers),
            "batch, slow link": lambda: launch(slow, 2, few_batches),
            "PyTorch's 1F1B, slow link": lambda: launch(slow, 2, [*peer, "--address", link.ADDRESSES[0], "--device", link.DEVICE]),
        }
        rounds = [{way: run() for way, run in ways.items()} for _ in range(ROUNDS)]
    print(command)
    for way, last in rounds[-1].items():
        times = [runs[way].results["ms_per_step"] for runs in rounds]
        gain = statistics.median(runs["one rank"].results["ms_per_step"] / time for runs, time in zip(rounds, times))
        parts = f", {last.results['micro_batches']} micro-batches" if "micro_batches" in last.results else ""
        print(f"  {way}: {statistics.median(times):.1f} ms, speed-up {gain:.2f}, peak {last.peak_megabytes:.0f} MB, {last.bytes_sent} bytes sent{parts}", flush=True)


if __name__ == "__main__":
    chosen = sys.argv[1:] or ["batch", *NETWORKS]
    if "batch" in chosen:
        split_batches()
    if names := [name for name in chosen if name != "batch"]:
        with link.link(BITS_PER_SECOND, DELAY) as over_link:
            for network in names:
                split_layers(network, over_link)
