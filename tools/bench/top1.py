"""Counts the photos on which a pretrained ResNet-50 agrees through timm and through Headrace."""

import argparse
from pathlib import Path

import timm
import torch
from torchvision.datasets import ImageFolder

import headrace.torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of class folders")
    args = parser.parse_args()

    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    dataset = ImageFolder(args.photos, transform)
    own, theirs = headrace.torch.DataLoader(dataset, 16), torch.utils.data.DataLoader(dataset, 16)
    print(own.explain())
    agreed, difference = 0, 0.0
    with torch.inference_mode():
        for (images, _), (expected, _) in zip(own, theirs, strict=True):
            agreed += int((model(images).argmax(1) == model(expected).argmax(1)).sum())
            difference = max(difference, float((images - expected).abs().max()))
    print(f"Of {len(dataset)} photos, {agreed} get the same class.")
    print(f"The inputs differ by {difference:.1e} at most.")


if __name__ == "__main__":
    main()
