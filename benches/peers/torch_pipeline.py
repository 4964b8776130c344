"""Times PyTorch's 1F1B pipeline on two ranks under `mpirun`, and prints the time of a step at its best as JSON.

It tries 2 to 16 micro-batches.
"""

import argparse
import json
import os
import time

import torch
from torch import distributed, nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.nn import functional as F

import process
import torch_images

CLASSES, STEPS = 10, 3


def network(name: str) -> tuple[nn.Sequential, tuple[int, ...], int]:
    """The model, the shape of a sample, and the number of its modules that the first rank holds."""
    if name == "resnet":
        return torch_images.build("resnet18", (3, 32, 32), 16, CLASSES).to(memory_format=torch.channels_last), (3, 32, 32), 4
    hidden = [nn.Sequential(nn.Linear(inputs, 512), nn.GELU()) for inputs in [784] + [512] * 31]
    return nn.Sequential(*hidden, nn.Linear(512, CLASSES)), (784,), 16


class ChannelsLast(torch.autograd.Function):
    """Changes the layout of images, and gives their gradient the usual one."""

    @staticmethod
    def forward(_: object, x: torch.Tensor) -> torch.Tensor:
        return x.clone(memory_format=torch.channels_last)

    @staticmethod
    def backward(_: object, gradient: torch.Tensor) -> torch.Tensor:
        return gradient.contiguous()


class Contiguous(nn.Module):
    """Gloo sends only contiguous tensors, in both directions."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(ChannelsLast.apply(x) if x.dim() == 4 else x).contiguous()


def seconds_per_step(name: str, batch: int, parts: int) -> float:
    rank = distributed.get_rank()
    model, shape, border = network(name)
    stage = Contiguous(model[border:] if rank else model[:border])
    optimizer = torch.optim.AdamW(stage.parameters(), fused=True)
    schedule = Schedule1F1B(PipelineStage(stage, rank, 2, torch.device("cpu")), parts, loss_fn=F.cross_entropy)
    inputs, targets = torch.randn(batch, *shape), torch.randint(CLASSES, (batch,))

    def step() -> None:
        optimizer.zero_grad()
        schedule.step(target=targets) if rank else schedule.step(inputs)
        optimizer.step()

    step()
    step()
    started = time.perf_counter()
    for _ in range(STEPS):
        step()
    return (time.perf_counter() - started) / STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=("resnet", "dense"))
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--address", required=True, help="that of the first rank")
    parser.add_argument("--device", required=True, help="the network device between the ranks")
    arguments = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = arguments.device
    process.keep_freed_memory()
    torch.set_flush_denormal(True)
    torch.set_num_threads(1)
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    distributed.init_process_group("gloo", init_method=f"tcp://{arguments.address}:29500", rank=rank, world_size=2)
    times = {parts: seconds_per_step(arguments.network, arguments.batch, parts) for parts in (2, 4, 8, 16)}
    if rank == 0:
        best = min(times, key=times.__getitem__)
        print(json.dumps({"ms_per_step": 1e3 * times[best], "micro_batches": best}))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
