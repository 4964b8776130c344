"""What the two PyTorch peers share."""

import torch
from torch import Tensor

import synthetic
from job import Job


def configure(job: Job) -> None:
    # First, so that the pool's threads inherit the setting when they start.
    torch.set_flush_denormal(True)
    torch.set_num_threads(job.threads)
    torch.manual_seed(0)


def batches(job: Job) -> list[tuple[Tensor, Tensor]]:
    return [(torch.tensor(x), torch.tensor(y)) for x, y in synthetic.batches(job)]


def glorot(rows: int, columns: int) -> Tensor:
    return torch.nn.init.xavier_normal_(torch.empty(rows, columns))
