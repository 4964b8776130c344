"""How a peer talks to the Rust benchmark that interleaves it with the others.

Once warmed up, a peer prints `ready`. For each integer n on a line of standard input it then does its
work n times and prints the seconds that took. It exits at the end of the input.
"""

import gc
import os
import sys
from collections.abc import Callable
from typing import TextIO


def reserve_stdout() -> TextIO:
    """Returns the only handle on standard output; all else, native code too, goes to stderr."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    return replies


def serve(replies: TextIO, timed: Callable[[int], float]) -> None:
    # Keeps the collector from walking the frameworks' many objects during a timed run.
    gc.collect()
    gc.freeze()
    print("ready", file=replies)
    for line in sys.stdin:
        print(f"{timed(int(line)):.9f}", file=replies)
    # Native modules report frozen objects as leaks at exit.
    gc.unfreeze()
