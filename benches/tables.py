"""Runs the timed benchmarks, and writes their tables into docs/benchmarks.md.

usage: python benches/tables.py [--from-logs] [RUN…]

Each run's output is kept in target/benchmarks, and `--from-logs` writes the tables from that. A table is found by the comment above
it, and keeps its heading. The runs `batch` and `layers` need what benches/ranks.py says.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

PAGE, LOGS = Path("docs/benchmarks.md"), Path("target/benchmarks")
# Compiling a deep or a convolutional step takes PyTorch many minutes.
EAGER = {"BACKBURN_EAGER": "1"}
RUNS = {
    "dense": ("benches/run step plain gated primed phases none", {}),
    "images": ("benches/run step convolution vgg resnet separable", EAGER),
    "depth": ("benches/run depth", EAGER),
    **{name: (f"benches/run {name}", {}) for name in ("kernels", "memory", "stock", "marks", "batches", "generation")},
    "batch": (f"{sys.executable} benches/ranks.py batch", {}),
    "layers": (f"{sys.executable} benches/ranks.py dense resnet", {}),
}
# A cell of None stays as it is in the page, as do accuracies, which other scripts measure.
Row = list[str | None]


class Timing(NamedTuple):
    milliseconds: float
    ratio: float


class Section(NamedTuple):
    """The indented lines under one title of a log."""

    lines: list[str]

    def numbers(self, name: str, pattern: str) -> list[tuple[float, ...]]:
        """The groups of `pattern`, in each line whose name starts like this."""
        matches = (re.match(rf"  {re.escape(name)}.*? +{pattern}", line) for line in self.lines)
        found = [tuple(map(float, match.groups())) for match in matches if match]
        if not found:
            raise ValueError(f"no line for {name!r} in {self.lines}")
        return found

    def time(self, name: str) -> Timing:
        """That of the contender's fastest variant. The ratio is to the first contender."""
        return min((Timing(*numbers) for numbers in self.numbers(name, r"([\d.]+) ms +([\d.]+)x")), key=lambda timing: timing.ratio)

    def megabytes(self, name: str) -> float:
        return min(self.numbers(name, r"([\d.]+) MB"))[0]

    def peak(self, name: str) -> float:
        return self.megabytes(f"peak memory, {name}")


def sections(run: str, title: str) -> list[Section]:
    blocks = re.findall(rf"(?m)^{re.escape(title)}.*\n((?:  .*\n)+)", (LOGS / f"{run}.txt").read_text())
    if not blocks:
        raise ValueError(f"the log of {run} has nothing under {title!r}")
    return [Section(block.splitlines()) for block in blocks]


def section(run: str, title: str) -> Section:
    return sections(run, title)[0]


def ms(timing: Timing) -> str:
    return f"{timing.milliseconds:.{1 if timing.milliseconds < 20 else 0}f} ms"


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 0}f}"


def steps() -> Iterator[Row]:
    for run, title, peer in (
        ("dense", "primed, 784-512-512-10", "PyTorch"),
        ("dense", "primed, 8 hidden", "PyTorch"),
        ("dense", "plain", "Deepity"),
        ("dense", "plain", "PyTorch"),
        ("dense", "gated, 784-512-512-10", "the same rule"),
        ("dense", "gated, 8 hidden", "the same rule"),
        ("images", "gated, convolutions", "PyTorch"),
        ("dense", "none", "PCX"),
    ):
        race = section(run, title)
        yield [None, ms(race.time("backburn")), None, times(race.time(peer).ratio)]


def rule() -> Iterator[Row]:
    for title in ("primed, 784-512-512-10", "primed, 8 hidden"):
        race, phases = sections("dense", title)
        sweep = race.time("sweep").ratio
        yield [None, times(race.time("PyTorch").ratio / sweep), times(1 / sweep), times(phases.time("its phases").ratio)]


def images() -> Iterator[Row]:
    for name, way in (("VGG-5", "backburn"), ("ResNet-18", "backburn"), ("MobileNet", "backburn"), ("MobileNet", "with 2 cuts")):
        race = section("images", f"primed, {name}")
        ours, pcx = race.time(way), times(race.time("PCX").ratio) if name == "VGG-5" else ""
        peaks = [f"{race.peak(side):.0f} MB" if way == "backburn" else "" for side in ("backburn", "PyTorch")]
        yield [None, ms(ours), times(race.time("PyTorch").ratio / ours.ratio), pcx, *peaks]


def products() -> Iterator[Row]:
    race = section("kernels", "matrix products")
    names = ("the gemm crate, 1024", "a layer's forward, 1024", "a primed step, 784", "a gated step, 784", "a plain step", "a primed step, 8", "a gated step, 8")
    for name in names:
        ((rate, share),) = race.numbers(name, r"(\d+) GFLOP/s +(\d+)%")
        yield [None, f"{rate:.0f}", f"{share:.0f}%"]


def portable() -> Iterator[Row]:
    titles = ("plain, 784-512-10", "gated, 784-512-512-10", "gated, 8 hidden")
    yield [None, *(times(section("kernels", title).time("portable").ratio) for title in titles)]


def scaling() -> Iterator[Row]:
    race = section("kernels", "gated, at ten times")
    for name in ("8 layers", "80 layers", "batch 1280"):
        yield [None, ms(race.time(name)), times(race.time(name).ratio), f"{race.megabytes(name):.0f} MB"]


def beside_torch(race: Section, name: str) -> Row:
    return [f"{race.peak(name):.0f} MB", times(race.peak(name) / race.peak("PyTorch backprop")), times(race.time(name).ratio)]


def cuts() -> Iterator[Row]:
    preset, counted = sections("memory", "ResNet-18")
    for name in ("PyTorch backprop", "PyTorch checkpointing", "preset"):
        yield [None, None, *beside_torch(preset, name), None]
    names = [re.match(r"  (.*?), T", line)[1] for line in counted.lines if " ms " in line and ", T" in line]
    for name in (names[0], names[2], names[3]):
        yield [None, None, *beside_torch(counted, name), None]


def resnet56() -> Iterator[Row]:
    for name in ("PyTorch backprop", "PyTorch checkpointing", "preset"):
        yield [None, *beside_torch(section("memory", "ResNet-56"), name)]


def over_torch(race: Section, name: str) -> str:
    return times(race.numbers(f"over PyTorch's fastest: {name}", r"([\d.]+)x")[0][0])


def stock() -> Iterator[Row]:
    for title in ("a CNN", "ResNet-18", "a transformer", "784-512-512-10"):
        races = sections("stock", title)
        ours = (", ".join(over_torch(race, way) for race in races) for way in ("Burn's", "primed at every", "primed with nothing"))
        yield [None, ", ".join(ms(race.time("PyTorch")) for race in races), *ours]


def native() -> Iterator[Row]:
    network, wrapped, row = (sections("stock", title)[-1] for title in ("a native 784", "primed, four inner", "one row"))
    for name in ("under Autodiff", "the same"):
        yield [None, times(network.time(name).ratio), None]
    yield [None, times(wrapped.numbers("a wrapped layer", r"([\d.]+)x")[0][0]), None]
    yield [None, f"{over_torch(row, 'a native')} ({1e3 * row.time('a native').milliseconds:.0f} µs)", None]


def marked_time() -> Iterator[Row]:
    race = section("marks", "6 blocks")
    for name in ("Burn's", "the default", "2 cuts, by the head", "2 cuts, by extra", "all marks"):
        yield [None, None, ms(race.time(name)), times(race.time(name).ratio)]


def marked_memory() -> Iterator[Row]:
    for name in ("Burn's", "3 cuts, by the head", "3 cuts, by extra", "all marks"):
        ((first, megabytes, second),) = section("marks", "the most bytes").numbers(name, r"[\d.]+ MB +([\d.]+)x +([\d.]+) MB +([\d.]+)x")
        yield [None, times(first), f"{times(second)} ({megabytes:.0f} MB)"]


def depth() -> Iterator[Row]:
    for layers in (32, 128):
        race = section("depth", f"{layers} residual")
        yield [None, f"1 ({ms(race.time('primed'))})", *(times(race.time(name).ratio) for name in ("sweep", "gated", "PyTorch"))]


def split_layers() -> Iterator[Row]:
    def cell(race: Section, way: str) -> str:
        ((milliseconds, gain, peak),) = race.numbers(way, r"([\d.]+) ms, speed-up ([\d.]+), peak (\d+) MB")
        if way == "one rank":
            return f"1 ({milliseconds:.0f} ms, {peak:.0f} MB)"
        return times(gain) + (f" ({peak:.0f} MB)" if "shared" in way else "")

    races = [section("layers", example) for example in ("deep", "convolve")]
    for way in ("one rank", "layers, shared", "layers, slow", "batch, shared", "batch, slow", "PyTorch"):
        yield [None, None, *(cell(race, way) for race in races)]


def split_batch() -> Iterator[Row]:
    for race in (*sections("batch", "classify"), section("batch", "evolve")):
        milliseconds, gain, sent = map(float, re.findall(r"(?<= )[\d.]+", race.lines[0]))
        yield [None, ms(Timing(milliseconds, 1)), times(gain), f"{sent / 1e6:.2f} MB" if sent else ""]


def batches() -> Iterator[Row]:
    race = section("batches", "one shuffled")
    for name in ("stream", "batches", "Burn's", "PyTorch's"):
        yield [None, ms(race.time(name)), times(race.time(name).ratio)]


def coevolution() -> Iterator[Row]:
    for race in sections("generation", "a generation of 32"):
        yield [None, None, ms(race.time("backburn")), times(race.time("PyTorch").ratio)]


def egan() -> Iterator[Row]:
    growth = section("generation", "a generation, as the population")
    beside = [times(race.time("PyTorch").ratio) for race in sections("generation", "a generation, 3 hidden")]
    for size, gain in zip((1, 4, 16, 32), [*beside, "", ""], strict=True):
        yield [None, ms(growth.time(f"backburn, population {size} ")), gain]


def rewritten(page: str, table: Callable[[], Iterator[Row]]) -> str:
    found = re.search(rf"(?m)^<!-- {table.__name__} -->\n\|.*\n\|.*\n((?:\|.*\n)+)", page)
    lines = []
    for line, row in zip(found[1].splitlines(), table(), strict=True):
        cells = (old.strip() if new is None else new for old, new in zip(line[1:-1].split("|"), row, strict=True))
        lines.append(f"| {' | '.join(cells)} |\n".replace("  ", " "))
    return page[: found.start(1)] + "".join(lines) + page[found.end(1) :]


TABLES = (steps, rule, images, products, portable, scaling, cuts, resnet56, stock, native, marked_time, marked_memory, depth)
TABLES += (split_layers, split_batch, batches, coevolution, egan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"some of {', '.join(RUNS)} (default: all)")
    parser.add_argument("--from-logs", action="store_true", help="run nothing")
    flags = parser.parse_args()
    if unknown := set(flags.runs) - set(RUNS):
        parser.error(f"there is no run {', '.join(unknown)}")
    LOGS.mkdir(parents=True, exist_ok=True)
    for run in [] if flags.from_logs else flags.runs or RUNS:
        command, environment = RUNS[run]
        output = subprocess.run(command.split(), env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=True).stdout
        (LOGS / f"{run}.txt").write_text(output)
        print(output, flush=True)
    for table in TABLES:
        try:
            PAGE.write_text(rewritten(PAGE.read_text(), table))
        except FileNotFoundError as error:
            print(f"the table {table.__name__} stays as it is, without {error.filename}")


if __name__ == "__main__":
    main()
