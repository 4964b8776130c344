"""VGG, the ResNets, a MobileNet and the small network, as a PyTorch user writes them. They match backburn's layer for layer."""

from torch import Tensor, nn

Image = tuple[int, int, int]


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


def small(image: Image, width: int, classes: int) -> nn.Module:
    channels, height, across = image
    layers = []
    for inputs, outputs in [(channels, width), (width, 2 * width)]:
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2), nn.GELU()]
    flat = 2 * width * (height // 4) * (across // 4)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(flat, 128), nn.GELU(), nn.Linear(128, classes))


def vgg5(image: Image, width: int, classes: int) -> nn.Module:
    channels, height, across = image
    widths = [channels, width, 2 * width, 4 * width, 4 * width]
    layers = []
    for inputs, outputs in zip(widths, widths[1:]):
        layers += [*convolution(inputs, outputs), nn.MaxPool2d(2), nn.GELU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4 * width * (height // 16) * (across // 16), classes))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first, second = convolution(inputs, outputs, stride=stride), convolution(outputs, outputs)
        self.body = nn.Sequential(*first, nn.ReLU(inplace=True), *second)
        self.shortcut = nn.Sequential(*convolution(inputs, outputs, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet(image: Image, widths: list[int], classes: int) -> nn.Module:
    """`widths` are those of the stem and of each block. The stem, each block and the head are one module each."""
    stem = nn.Sequential(*convolution(image[0], widths[0]), nn.ReLU(inplace=True))
    blocks = [Block(inputs, outputs) for inputs, outputs in zip(widths, widths[1:])]
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], classes))
    return nn.Sequential(stem, *blocks, head)


def resnet18(image: Image, width: int, classes: int) -> nn.Module:
    return resnet(image, [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)], classes)


def resnet56(image: Image, width: int, classes: int) -> nn.Module:
    return resnet(image, [width] * 10 + [2 * width] * 9 + [4 * width] * 9, classes)


def separable(image: Image, width: int, classes: int) -> nn.Module:
    widths = [width * factor for factor in (1, 2, 4, 4, 8, 8, 16, 16)]
    layers = [*convolution(image[0], width), nn.ReLU(inplace=True)]
    for block, (inputs, outputs) in enumerate(zip(widths, widths[1:])):
        layers += [*convolution(inputs, inputs, stride=1 + block % 2, groups=inputs), nn.ReLU(inplace=True)]
        layers += [*convolution(inputs, outputs, 1), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], classes))


MODELS = {"small": small, "vgg5": vgg5, "resnet18": resnet18, "resnet56": resnet56, "separable": separable}


def build(name: str, image: Image, width: int, classes: int) -> nn.Module:
    """With backburn's first weights: Glorot normal, and biases of zero."""
    model = MODELS[name](image, width, classes)
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.xavier_normal_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
    return model
