"""Writes ResNets with PyTorch's logits, in f64, for the tests of `pretrained_resnet`.

Without --file they are the tiny random networks of tests/cases. With it, the case is that of a published network:

    python benches/peers/make_pretrained_cases.py cases --file resnet18.safetensors --depth 18
    BACKBURN_CASES=$PWD/cases cargo test --test tasks logits_are_pytorchs
"""

import argparse
import json
import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F

import torch_resnet

# The height reaches 1 a stage before the width does, and both are odd on the way.
TINY_IMAGE, FULL_IMAGE = (12, 37), (96, 96)
TINY = {18: (3, torch.bfloat16), 50: (2, torch.float16)}
"""The width and the stored type of each depth."""


def write_tiny(path: Path, depth: int) -> None:
    width, dtype = TINY[depth]
    network = torch_resnet.ResNet(depth, width, classes=5)
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            # Some gains are negative, as in the published stems, where max pooling must come after them.
            norm.weight.data = (0.5 + 0.5 * torch.rand_like(norm.weight)) * (-1) ** torch.arange(norm.num_features)
            nn.init.uniform_(norm.bias, 0.0, 0.5)
            norm.momentum = 1.0
    # Statistics that fit the activations keep the signal alive through all layers.
    network(torch_resnet.standardise(images(64, TINY_IMAGE)).float())
    tensors = network.state_dict().items()
    save_file({name: value.to(dtype) if value.is_floating_point() else value for name, value in tensors}, path)


def images(count: int, sides: tuple[int, int]) -> torch.Tensor:
    """Smooth random pictures, with whole values from 0 to 255."""
    return (255 * F.interpolate(torch.rand(count, 3, 6, 6, dtype=torch.float64), sides, mode="bilinear")).round()


def write_logits(path: Path, depth: int, sides: tuple[int, int]) -> None:
    pixels = images(2, sides)
    logits = torch_resnet.load(path, depth).double().eval()(torch_resnet.standardise(pixels))
    case = {"depth": depth, "image": [3, *sides], "pixels": pixels.int().flatten().tolist()}
    path.with_suffix(".json").write_text(json.dumps(case | {"logits": logits.flatten().tolist()}, separators=(",", ":")))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path, help="the folder that gets the subfolder `pretrained`")
    parser.add_argument("--file", type=Path, help="a published network's safetensors file")
    parser.add_argument("--depth", type=int, choices=torch_resnet.STAGES, default=18, help="that network's depth")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    folder = arguments.cases / "pretrained"
    folder.mkdir(parents=True, exist_ok=True)
    for depth in [arguments.depth] if arguments.file else TINY:
        path = folder / f"resnet{depth}.safetensors"
        if arguments.file:
            shutil.copyfile(arguments.file, path)
        else:
            write_tiny(path, depth)
        write_logits(path, depth, FULL_IMAGE if arguments.file else TINY_IMAGE)


if __name__ == "__main__":
    main()
