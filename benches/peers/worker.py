"""Times a peer's training steps on request.

usage: python worker.py '{"peer": "torch_dkp", "sizes": [784, 512, 10], ...}'

The fields are those of `job.Job`. After building the peer and warming it up, the worker prints
`ready`. For each integer n on a line of standard input it then runs n steps and prints the seconds
they took. It exits at the end of the input, or with a failure if the weights are no longer finite.
"""

import gc
import importlib
import itertools
import os
import sys
import time
from collections.abc import Iterator
from typing import Any, TextIO

import process
from job import Job, Trainer

# Each module has `build(job: Job) -> Trainer`. Only the chosen one is imported, so that no peer
# shares its process with another's thread pool.
PEERS = {
    "deepity": "peer_deepity",
    "pcx": "peer_pcx",
    "torch_backprop": "peer_torch_backprop",
    "torch_dkp": "peer_torch_dkp",
}
WARM_UP_STEPS = 20


def reserve_stdout() -> TextIO:
    """Returns the only handle on standard output; all else, native code too, goes to stderr."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    return replies


def time_steps(trainer: Trainer, batches: Iterator[tuple[Any, Any]], count: int) -> float:
    start = time.perf_counter()
    for x, y in itertools.islice(batches, count):
        trainer.step(x, y)
    trainer.wait()
    return time.perf_counter() - start


def require_finite(trainer: Trainer) -> None:
    import numpy as np  # Not at the top: it must load after the thread limit is set.

    if not all(np.isfinite(np.asarray(weight)).all() for weight in trainer.weights()):
        sys.exit("the peer diverged, so its timings mean nothing")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    replies = reserve_stdout()
    job = Job.parse(sys.argv[1])
    job.require("peer", *PEERS)
    process.limit_threads(job.threads)
    process.keep_freed_memory()

    trainer: Trainer = importlib.import_module(PEERS[job.peer]).build(job)
    batches = itertools.cycle(trainer.batches)
    time_steps(trainer, batches, WARM_UP_STEPS)
    # Keeps the collector from walking the frameworks' many objects during a timed run.
    gc.collect()
    gc.freeze()

    print("ready", file=replies)
    for line in sys.stdin:
        seconds = time_steps(trainer, batches, int(line))
        require_finite(trainer)
        print(f"{seconds:.9f}", file=replies)
    # Native modules report frozen objects as leaks at exit.
    gc.unfreeze()


if __name__ == "__main__":
    main()
