"""Writes the first images of CIFAR-10's binary files as PNGs, in train/ and test/ with a folder for each class."""

import argparse
from pathlib import Path

from PIL import Image

import cifar

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar", type=Path, help="the folder with data_batch_1.bin and test_batch.bin")
    parser.add_argument("photos", type=Path, help="the folder to write")
    parser.add_argument("--count", type=int, default=2000, help="the images in each part, up to 10,000")
    arguments = parser.parse_args()
    for part, file in {"train": "data_batch_1.bin", "test": "test_batch.bin"}.items():
        images, labels = cifar.read([arguments.cifar / file])
        for index, (image, label) in enumerate(zip(images[: arguments.count], labels)):
            folder = arguments.photos / part / CLASSES[label]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image.transpose(1, 2, 0)).save(folder / f"{index:05}.png")


if __name__ == "__main__":
    main()
