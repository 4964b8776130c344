"""ImageNet's ResNets in plain PyTorch, with timm's and torchvision's names."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

STAGES = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


class Block(nn.Module):
    """Two 3 × 3 convolutions, or a bottleneck of three with the stride in the middle one."""

    def __init__(self, inputs: int, width: int, stride: int, is_bottleneck: bool) -> None:
        super().__init__()
        self.outputs, self.is_bottleneck = 4 * width if is_bottleneck else width, is_bottleneck
        self.conv1 = convolution(inputs, width, 1) if is_bottleneck else convolution(inputs, width, 3, stride)
        self.conv2 = convolution(width, width, 3, stride if is_bottleneck else 1)
        self.bn1, self.bn2 = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
        if is_bottleneck:
            self.conv3, self.bn3 = convolution(width, self.outputs, 1), nn.BatchNorm2d(self.outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1 or inputs != self.outputs:
            self.downsample = nn.Sequential(convolution(inputs, self.outputs, 1, stride), nn.BatchNorm2d(self.outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        if self.is_bottleneck:
            y = self.bn3(self.conv3(y.relu_()))
        return y.add_(self.downsample(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, depth: int, width: int, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(3, width, 7, 2), nn.BatchNorm2d(width)
        channels, stages = width, []
        for stage, count in enumerate(STAGES[depth]):
            blocks = []
            for index in range(count):
                blocks.append(Block(channels, width << stage, 2 if stage > 0 and index == 0 else 1, depth == 50))
                channels = blocks[-1].outputs
            stages.append(nn.Sequential(*blocks))
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.fc = nn.Linear(channels, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


def load(path: Path, depth: int) -> ResNet:
    tensors = load_file(path)
    network = ResNet(depth, len(tensors["conv1.weight"]), len(tensors["fc.weight"]))
    network.load_state_dict(tensors)
    return network


def standardise(pixels: Tensor) -> Tensor:
    """Scales images of `[batch, 3, height, width]` from 0 to 255 as ImageNet's networks expect them."""
    mean, deviation = (255 * torch.tensor(values, dtype=pixels.dtype)[:, None, None] for values in (MEAN, DEVIATION))
    return (pixels - mean) / deviation
