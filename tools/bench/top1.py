"""Counts the photos on which a pretrained ResNet-18 agrees through a pipeline and torchvision."""

import argparse
import os
from pathlib import Path

import timm
import torch
from PIL import Image
from torchvision import transforms

import headrace
from headrace.torch import Loader


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline", type=Path, help="the validation recipe; it takes `data`")
    parser.add_argument("photos", type=Path, help="a path and a label for each photo of a folder")
    args = parser.parse_args()

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    reference = transforms.Compose(
        [
            transforms.Resize(256),
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    lines = args.photos.read_text().splitlines()
    entries = sorted(line.rsplit(maxsplit=1) for line in lines if line)
    folder = args.photos.parent / os.path.commonpath([path for path, _ in entries])
    loader = Loader(headrace.load(args.pipeline, {"data": folder}))
    agreed = correct = 0
    with torch.inference_mode():
        for batch in loader:
            paths, labels = zip(*(entries[sample] for sample in loader.sample_ids), strict=True)
            photos = [Image.open(args.photos.parent / path).convert("RGB") for path in paths]
            own = model(batch["image"]).argmax(1)
            agreed += int((own == model(torch.stack(list(map(reference, photos)))).argmax(1)).sum())
            correct += int((own == torch.tensor(list(map(int, labels)))).sum())
    print(f"Of {len(entries)} photos, {agreed} get the same class and {correct} their label's.")


if __name__ == "__main__":
    main()
