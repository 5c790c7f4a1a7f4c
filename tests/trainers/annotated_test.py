"""torchvision's datasets with boxes and masks, through the DataLoader."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets, tv_tensors
from torchvision.transforms import InterpolationMode, v2

from headrace.torch import DataLoader

OBJECTS = [
    (10, 12, 40, 30),
    (50, 5, 66, 44),
]  # In each image, the first is red and the other green.
TENSOR = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


@pytest.fixture
def root(tmp_path):
    """The same three images as COCO and as Pascal VOC."""
    voc = tmp_path / "VOCdevkit/VOC2012"
    for name in (
        "JPEGImages",
        "Annotations",
        "SegmentationClass",
        "ImageSets/Main",
        "ImageSets/Segmentation",
    ):
        (voc / name).mkdir(parents=True)
    coco = {"images": [], "annotations": [], "categories": [{"id": 1}, {"id": 2}]}
    for number in range(3):
        mask, objects = np.zeros((50 + number, 70 + 3 * number), np.uint8), ""
        for label, (left, top, right, bottom) in enumerate(OBJECTS, 1):
            mask[top:bottom, left:right] = label
            corners = [left, top, right, top, right, bottom, left, bottom]
            coco["annotations"].append(
                {
                    "id": 2 * number + label,
                    "image_id": number,
                    "category_id": label,
                    "bbox": [left, top + 0.0, right - left, bottom - top],
                    "segmentation": [corners],
                }
            )
            objects += (
                f"<object><name>cat</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin><xmax>"
                f"{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
            )
        pixels = np.stack([mask == 1, mask == 2, mask == 0], 2) * np.uint8(250)
        Image.fromarray(pixels).save(voc / f"JPEGImages/{number}.jpg", quality=100, subsampling=0)
        Image.fromarray(mask).save(voc / f"SegmentationClass/{number}.png")
        (voc / f"Annotations/{number}.xml").write_text(f"<annotation>{objects}</annotation>")
        coco["images"].append(
            {"id": number, "file_name": f"VOCdevkit/VOC2012/JPEGImages/{number}.jpg"}
        )
    for name in ("Main", "Segmentation"):
        (voc / f"ImageSets/{name}/train.txt").write_text("0\n1\n2\n")
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    return tmp_path


def wrapped(kind, root, steps):
    transforms = v2.Compose(steps)
    if kind != "CocoDetection":
        return datasets.wrap_dataset_for_transforms_v2(
            getattr(datasets, kind)(root, transforms=transforms)
        )
    coco = datasets.CocoDetection(root, root / "coco.json", transforms=transforms)
    return datasets.wrap_dataset_for_transforms_v2(coco, ["image_id", "boxes", "masks", "labels"])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("kind", ["CocoDetection", "VOCDetection", "VOCSegmentation"])
def test_targets_come_out_as_from_torchvision(root, kind, workers):
    steps = [
        v2.Resize((61, 90)),
        v2.RandomHorizontalFlip(1),
        v2.Pad((1, 2, 6, 0), fill={tv_tensors.Mask: 255, "others": 3}),
        v2.RandomApply(
            [v2.RandomVerticalFlip(1), v2.Resize(40, InterpolationMode.NEAREST_EXACT)], 1
        ),
        v2.CenterCrop((45, 22)),
        *[v2.SanitizeBoundingBoxes(4)] * (kind != "VOCSegmentation"),
        *TENSOR,
        v2.ToPureTensor(),
    ]
    dataset = wrapped(kind, root, steps)
    loader = DataLoader(dataset, 3, num_workers=workers, collate_fn=list)
    assert "ToImage, ToDtype\nPython" in loader.explain(), loader.explain()
    (found,) = loader
    torch.testing.assert_close(found, [dataset[index] for index in range(3)], atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "steps",
    [
        [v2.RandomResizedCrop(64, (0.4, 1)), v2.RandomHorizontalFlip()],
        [v2.RandomCrop(60, padding=5, pad_if_needed=True), v2.RandomVerticalFlip()],
        [v2.RandomAffine(20, (0.1, 0.1), (0.8, 1.1))],
        [v2.RandomPerspective(0.3, 0.7), v2.RandomResize(60, 90)],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_targets_stay_on_their_objects_whatever_is_drawn(root, steps):
    dataset = wrapped("CocoDetection", root, [*steps, v2.SanitizeBoundingBoxes(), *TENSOR])
    loader = DataLoader(dataset, 30, sampler=[0, 1, 2] * 10, collate_fn=list)
    assert "ToImage, ToDtype\nPython" in loader.explain(), loader.explain()
    (samples,) = loader
    assert len({str(target["boxes"]) for _, target in samples}) > 15
    for image, target in samples:
        assert target["boxes"].canvas_size == image.shape[1:] == target["masks"].shape[1:]
        for box, mask, label in zip(
            target["boxes"], target["masks"], target["labels"], strict=True
        ):
            shown = image[label - 1] > 0.5
            assert (shown != mask).float().mean() < 0.04
            rows, columns = shown.nonzero().T
            assert torch.all(
                (box[0] - 2 <= columns)
                & (columns <= box[2] + 1)
                & (box[1] - 2 <= rows)
                & (rows <= box[3] + 1)
            )
