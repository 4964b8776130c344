"""Times E-GAN generations in PyTorch.

usage: python torch_egan.py POPULATION THREADS

It speaks the protocol of `protocol.py`, and fails if a child's fitness is no longer finite.
"""

import itertools
import sys
import time
from collections.abc import Callable

import process
import protocol

GENERATOR_SIZES = [16, 128, 128, 128, 2]
DISCRIMINATOR_SIZES = [2, 128, 128, 128, 1]
LEAK = 0.01
BATCH = 128
RATE, BETA_1, BETA_2 = 1e-5, 0.5, 0.99
GAMMA = 0.05
REAL_BATCHES = 16
WARM_UP_GENERATIONS = 10


def build(population: int, threads: int) -> Callable[[], None]:
    """Returns a function that runs one generation."""
    # Not at the top: PyTorch must load after the thread limit is set.
    import torch
    from torch.nn import functional as F

    from torch_egan_rule import Evolution, Network
    from torch_optimizer import Settings

    # First, so that the pool's threads inherit the setting when they start.
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    torch.manual_seed(0)

    def network(sizes: list[int]) -> Network:
        parameters = []
        for rows, columns in itertools.pairwise(sizes):
            parameters += [torch.nn.init.xavier_normal_(torch.empty(rows, columns)), torch.zeros(columns)]
        return Network(parameters, lambda x: F.leaky_relu_(x, LEAK), Settings("adam", RATE, 0.0, BETA_1, BETA_2))

    def noise() -> torch.Tensor:
        return torch.randn(BATCH, GENERATOR_SIZES[0])

    evolution = Evolution([network(GENERATOR_SIZES) for _ in range(population)], network(DISCRIMINATOR_SIZES), GAMMA)
    real = itertools.cycle([torch.randn(BATCH, DISCRIMINATOR_SIZES[0]) for _ in range(REAL_BATCHES)])

    def generation() -> None:
        evolution.vary(noise())
        evolution.select(evolution.score(noise(), next(real)))
        evolution.train_discriminator(noise(), next(real))

    return generation


def main() -> None:
    if len(sys.argv) != 3 or not all(word.isdecimal() and int(word) > 0 for word in sys.argv[1:]):
        sys.exit(__doc__)
    population, threads = int(sys.argv[1]), int(sys.argv[2])
    replies = protocol.reserve_stdout()
    process.limit_threads(threads)
    process.keep_freed_memory()
    generation = build(population, threads)

    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            generation()
        return time.perf_counter() - start

    timed(WARM_UP_GENERATIONS)
    protocol.serve(replies, timed)


if __name__ == "__main__":
    main()
