"""Times PyTorch's eager backprop on the models of `benches/stock`, with fused AdamW.

usage: python torch_stock.py cnn|resnet|transformer|mlp|row channels_first|channels_last THREADS

`row` is one row's forward pass through the MLP. It speaks the protocol of `protocol.py`.
"""

import sys
import time
from collections.abc import Callable

import process
import protocol

MODEL, LAYOUT, THREADS = sys.argv[1:]
process.limit_threads(int(THREADS))
process.keep_freed_memory()

import torch  # noqa: E402  It must load after the thread limit is set.
from torch import Tensor, nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402

import torch_images  # noqa: E402
from job import LEARNING_RATE  # noqa: E402

CLASSES, ALPHABET, CONTEXT, WIDTH = 10, 65, 64, 64


def cnn() -> nn.Module:
    layers = []
    for inputs, outputs in [(3, 16), (16, 32), (32, 64)]:
        layers += [*torch_images.convolution(inputs, outputs), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, CLASSES))


def resnet() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [*torch_images.convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    blocks = [torch_images.Block(inputs, outputs) for inputs, outputs in zip(widths, widths[1:])]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, CLASSES))


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 512), nn.GELU(), nn.Linear(512, 512), nn.GELU(), nn.Linear(512, CLASSES))


class Block(nn.Module):
    """One product for the queries, keys and values, and fused causal attention."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.output = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        heads = (part.unflatten(2, (4, -1)).transpose(1, 2) for part in self.project(x).chunk(3, 2))
        x = x + self.output(F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(ALPHABET, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.layers = nn.Sequential(*(Block() for _ in range(4)), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, ALPHABET))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(self.tokens(tokens) + self.positions.weight).flatten(0, 1)


def training(model: nn.Module, x: Tensor) -> Callable[[], object]:
    if LAYOUT == "channels_last":
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(CLASSES, model(x).shape[:1])
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return step


def one_row() -> Callable[[], object]:
    torch.set_grad_enabled(False)
    model, x = mlp().eval(), torch.randn(1, 784)
    return lambda: model(x)


def main() -> None:
    replies = protocol.reserve_stdout()
    torch.set_flush_denormal(True)
    torch.set_num_threads(int(THREADS))
    work = {
        "cnn": lambda: training(cnn(), torch.randn(64, 3, 32, 32)),
        "resnet": lambda: training(resnet(), torch.randn(32, 3, 64, 64)),
        "transformer": lambda: training(Transformer(), torch.randint(ALPHABET, (32, CONTEXT))),
        "mlp": lambda: training(mlp(), torch.randn(128, 784)),
        "row": one_row,
    }[MODEL]()

    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            work()
        return time.perf_counter() - start

    timed(2)
    protocol.serve(replies, timed)


if __name__ == "__main__":
    main()
