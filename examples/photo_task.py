"""The data and the network that the examples for Lightning, Accelerate and transformers share."""

import argparse
from pathlib import Path

from torch import nn
from torchvision import datasets, transforms


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("photos", type=Path, help="class folders of images")
    parser.add_argument("checkpoints", type=Path, help="a folder; training resumes from it")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--workers", type=int, default=2)
    return parser.parse_args()


def photos(root: Path, for_training: bool) -> datasets.ImageFolder:
    if for_training:
        steps = [transforms.RandomResizedCrop(64), transforms.RandomHorizontalFlip()]
    else:
        steps = [transforms.Resize(72), transforms.CenterCrop(64)]
    steps += [transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]
    return datasets.ImageFolder(root, transforms.Compose(steps))


def network(classes: int) -> nn.Module:
    layers = [nn.Conv2d(3, 16, 5, 2), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(256, classes))
