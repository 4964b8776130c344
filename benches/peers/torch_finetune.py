"""Fine-tunes a pretrained ResNet by PyTorch's backprop, as the peer of `convolve --pretrained`.

It resizes, scales and crops the images as `convolve` does, and has the same schedule. Only the training is timed.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.nn import functional as F

import torch_resnet

PADDING, WARM_UP, HELD_OUT = 4, 0.03, 0.1
Examples = tuple[Tensor, Tensor]
"""Images as bytes, and their labels."""


def read(folder: Path, classes: list[str], size: int) -> Examples:
    files = [(file, label) for label, name in enumerate(classes) for file in sorted((folder / name).iterdir())]
    images = [ImageOps.fit(Image.open(file).convert("RGB"), (size, size), Image.Resampling.BILINEAR) for file, _ in files]
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2), torch.tensor([label for _, label in files])


def hold_out(examples: Examples) -> tuple[Examples, Examples]:
    """The same part for every seed."""
    images, labels = examples
    order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(0))
    held, kept = order.tensor_split([round(HELD_OUT * len(labels))])
    return (images[kept], labels[kept]), (images[held], labels[held])


def augment(images: Tensor, flips: bool) -> Tensor:
    size, crops = images.shape[-1], torch.empty_like(images, memory_format=torch.channels_last)
    for crop, image in zip(crops, F.pad(images, [PADDING] * 4)):
        top, left = torch.randint(2 * PADDING + 1, [2]).tolist()
        window = image[:, top : top + size, left : left + size]
        crop.copy_(window.flip(2) if flips and torch.rand(()) < 0.5 else window)
    return crops


def rate_factor(step: int, total: int) -> float:
    warm = round(WARM_UP * total)
    return (step + 1) / warm if step < warm else 0.5 + 0.5 * math.cos(math.pi * (step - warm) / max(total - warm, 1))


def train(network: torch_resnet.ResNet, examples: Examples, arguments: argparse.Namespace) -> None:
    images, labels = examples
    network.requires_grad_(not arguments.head_alone).train(not arguments.head_alone)
    network.fc.requires_grad_(True)
    rates = {True: arguments.head_rate or arguments.rate, False: arguments.rate}
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        decay = arguments.decay if parameter.dim() > 1 else 0.0
        groups.setdefault((rates[name.startswith("fc.")], decay), []).append(parameter)
    settings = [{"params": group, "lr": rate, "weight_decay": decay} for (rate, decay), group in groups.items()]
    optimizer = torch.optim.AdamW(settings, fused=True)
    total = arguments.epochs * math.ceil(len(labels) / arguments.batch)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, total))
    for _ in range(arguments.epochs):
        for rows in torch.randperm(len(labels)).split(arguments.batch):
            inputs = augment(torch_resnet.standardise(images[rows].float()), arguments.flip)
            F.cross_entropy(network(inputs), labels[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()


@torch.inference_mode()
def accuracy(network: nn.Module, examples: Examples) -> float:
    images, labels = examples
    network.eval()
    guesses = torch.cat([network(torch_resnet.standardise(batch.float())).argmax(1) for batch in images.split(50)])
    return float((guesses == labels).double().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="train/ and test/, with a folder for each class")
    parser.add_argument("--pretrained", type=Path, required=True, help="a safetensors file with timm's names")
    parser.add_argument("--depth", type=int, choices=torch_resnet.STAGES, default=18)
    parser.add_argument("--size", type=int, default=96)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--rate", type=float, default=1e-3)
    parser.add_argument("--head-rate", type=float, help="the new head's rate, if it is not --rate")
    parser.add_argument("--decay", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--flip", action="store_true", help="also mirror the images, as `--augment flip-crop` does")
    parser.add_argument("--head-alone", action="store_true", help="freeze all but the head")
    parser.add_argument("--validate", action="store_true", help="measure on a tenth of the training set")
    arguments = parser.parse_args()

    classes = sorted(folder.name for folder in (arguments.data / "train").iterdir() if folder.is_dir())
    examples = read(arguments.data / "train", classes, arguments.size)
    if arguments.validate:
        examples, held = hold_out(examples)
    else:
        held = read(arguments.data / "test", classes, arguments.size)
    torch.manual_seed(arguments.seed)
    network = torch_resnet.load(arguments.pretrained, arguments.depth)
    network.fc = nn.Linear(network.fc.in_features, len(classes))
    network.to(memory_format=torch.channels_last)
    # PyTorch imports its compiler with the first optimiser, which is no part of training.
    torch.optim.AdamW(network.fc.parameters())

    started = time.perf_counter()
    train(network, examples, arguments)
    seconds = time.perf_counter() - started
    name = "validation" if arguments.validate else "test"
    print(f"{name} accuracy {100 * accuracy(network, held):.2f}% after {seconds:.2f} s of training")


if __name__ == "__main__":
    main()
