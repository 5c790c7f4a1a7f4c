"""Times the first epoch of one DataLoader, from its construction to its last batch.

Prints samples per second, and the milliseconds that a step waited. Run it with a Python that has
torchvision, timm and albumentations.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import datasets, transforms
from torchvision.transforms import v2

import headrace.torch

BATCH_SIZE, SIDE = 64, 224
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
LOADERS = {"headrace": headrace.torch.DataLoader, "torch": torch.utils.data.DataLoader}
# About 2 ms of Python for a sample, and twice a batch's worth for a busy trainer's step.
SAMPLE_LOOPS = 40_000
STEP_LOOPS = 2 * BATCH_SIZE * SAMPLE_LOOPS


def spin(loops: int) -> int:
    total = 0
    for number in range(loops):
        total = (total + number * number) % 1000
    return total


def folder(root: Path) -> Any:
    steps = [transforms.RandomResizedCrop(SIDE), transforms.RandomHorizontalFlip()]
    steps += [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    return datasets.ImageFolder(root, transforms.Compose(steps))


def with_timm(root: Path) -> Any:
    from timm.data import create_transform

    policy = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "random"}
    transform = create_transform(SIDE, is_training=True, re_prob=0.25, re_mode="pixel", **policy)
    return datasets.ImageFolder(root, transform)


def with_trivial_augment(root: Path) -> Any:
    """As torchvision's reference training has it."""
    steps = [
        v2.RandomResizedCrop(SIDE),
        v2.RandomHorizontalFlip(),
        v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR),
    ]
    steps += [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    return datasets.ImageFolder(
        root, v2.Compose([*steps, v2.RandomErasing(0.1), v2.ToPureTensor()])
    )


class PurePython:
    """It reads each file, and computes under the GIL."""

    def __init__(self, root: Path) -> None:
        self.samples = datasets.ImageFolder(root).samples

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Any:
        path, label = self.samples[index]
        start = list(Path(path).read_bytes()[:512])
        return {"tokens": torch.tensor(start), "sum": spin(SAMPLE_LOOPS), "label": label}


class Albumented(PurePython):
    def __init__(self, root: Path) -> None:
        os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
        import albumentations
        import cv2

        super().__init__(root)
        cv2.setNumThreads(0)
        steps = [albumentations.RandomResizedCrop((SIDE, SIDE)), albumentations.HorizontalFlip()]
        steps += [albumentations.Normalize(MEAN, STD), albumentations.ToTensorV2()]
        self.transform = albumentations.Compose(steps)

    def __getitem__(self, index: int) -> Any:
        path, label = self.samples[index]
        return self.transform(image=np.asarray(Image.open(path).convert("RGB")))["image"], label


DATASETS: dict[str, Callable[[Path], Any]] = {
    "folder": folder,
    "timm": with_timm,
    "trivial": with_trivial_augment,
    "python": PurePython,
    "albumentations": Albumented,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loader", choices=LOADERS)
    parser.add_argument("dataset", choices=DATASETS)
    parser.add_argument("photos", type=Path)
    parser.add_argument("workers", type=int)
    parser.add_argument("--busy", action="store_true", help="run Python after each batch")
    args = parser.parse_args()
    dataset, waited = DATASETS[args.dataset](args.photos), 0.0
    begin = asked = time.perf_counter()
    loader = LOADERS[args.loader](dataset, BATCH_SIZE, shuffle=True, num_workers=args.workers)
    for step, _ in enumerate(loader):
        waited += (time.perf_counter() - asked) * (step > 0)  # Both must wait for the first.
        spin(STEP_LOOPS if args.busy else 0)
        asked = time.perf_counter()
    print(len(dataset) / (time.perf_counter() - begin), 1000 * waited / (len(loader) - 1))


if __name__ == "__main__":
    main()
