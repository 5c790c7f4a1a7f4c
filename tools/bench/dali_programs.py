"""Times a DALI program on the CPU, in DALI or in Headrace, and prints its samples per second.

The programs make the calls of DALI's own examples. Each takes the library as its first argument.
"""

import argparse
import importlib
import itertools
import time
from pathlib import Path
from typing import Any

from peers import BATCH_SIZE, MEAN, SIDE, STD

SSD_SIDE = 300


def resnet(dali: Any, folder: Path, is_training: bool = True) -> Any:
    fn, smooth = dali.fn, {"interp_type": dali.types.INTERP_TRIANGULAR}
    data, label = fn.readers.file(
        file_root=str(folder), random_shuffle=is_training, pad_last_batch=True, name="Reader"
    )
    if is_training:
        window = {
            "random_aspect_ratio": [0.8, 1.25],
            "random_area": [0.1, 1.0],
            "num_attempts": 100,
        }
        image = fn.decoders.image_random_crop(
            data, output_type=dali.types.RGB, preallocate_width_hint=0, **window
        )
        image = fn.resize(image, resize_x=SIDE, resize_y=SIDE, **smooth)
    else:
        image = fn.resize(fn.decoders.image(data), size=256, mode="not_smaller", **smooth)
    mirror = fn.random.coin_flip(probability=0.5) if is_training else False
    form = {"dtype": dali.types.FLOAT, "output_layout": "CHW", "crop": (SIDE, SIDE)}
    return fn.crop_mirror_normalize(image, mean=MEAN, std=STD, mirror=mirror, **form), label


def ssd_anchors() -> list[float]:
    """The 8,732 of SSD300, as left, top, right and bottom."""
    sizes = [21, 45, 99, 153, 207, 261, 315]
    grids = [
        (38, 8, [2]),
        (19, 16, [2, 3]),
        (10, 32, [2, 3]),
        (5, 64, [2, 3]),
        (3, 100, [2]),
        (1, 300, [2]),
    ]
    edges = []
    for (cells, step, ratios), (size, larger) in zip(grids, itertools.pairwise(sizes), strict=True):
        shapes = [(size, size), ((size * larger) ** 0.5,) * 2]
        shapes += [
            (size * ratio**power, size / ratio**power) for ratio in ratios for power in (0.5, -0.5)
        ]
        for (width, height), row, column in itertools.product(shapes, range(cells), range(cells)):
            x, y = (column + 0.5) * step, (row + 0.5) * step
            edges += [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return [edge / SSD_SIDE for edge in edges]


def ssd(dali: Any, folder: Path) -> Any:
    fn, types = dali.fn, dali.types
    data, boxes, labels = fn.readers.coco(
        file_root=str(folder / "images"),
        annotations_file=str(folder / "annotations.json"),
        skip_empty=True,
        ratio=True,
        ltrb=True,
        shuffle_after_epoch=True,
        name="Reader",
    )
    start, size, boxes, labels = fn.random_bbox_crop(
        boxes,
        labels,
        aspect_ratio=[0.5, 2.0],
        thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
        scaling=[0.3, 1.0],
        bbox_layout="xyXY",
        allow_no_crop=True,
        num_attempts=50,
    )
    image = fn.decoders.image_slice(data, start, size, output_type=types.RGB)
    image = fn.resize(
        image, resize_x=SSD_SIDE, resize_y=SSD_SIDE, min_filter=types.INTERP_TRIANGULAR
    )
    ranges = (-0.5, 0.5), (0.5, 1.5), (0.875, 1.125), (0.5, 1.5)
    hue, saturation, brightness, contrast = (fn.random.uniform(range=ends) for ends in ranges)
    image = fn.hsv(image, dtype=types.FLOAT, hue=hue, saturation=saturation)
    image = fn.brightness_contrast(
        image, contrast_center=128, dtype=types.UINT8, brightness=brightness, contrast=contrast
    )
    heads = fn.random.coin_flip(probability=0.5)
    image = fn.crop_mirror_normalize(
        image, crop=(SSD_SIDE, SSD_SIDE), mean=MEAN, std=STD, mirror=heads, pad_output=False
    )
    boxes = fn.bb_flip(boxes, ltrb=True, horizontal=heads)
    return image, *fn.box_encoder(boxes, labels, criteria=0.5, anchors=ssd_anchors())


def main() -> None:
    programs: dict[str, Any] = {"resnet": resnet, "ssd": ssd}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["nvidia", "headrace"])
    parser.add_argument("program", choices=programs)
    parser.add_argument("data", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("steps", type=int)
    args = parser.parse_args()
    dali = importlib.import_module(f"{args.library}.dali")
    define = dali.pipeline_def(programs[args.program])
    pipeline = define(
        dali, args.data, batch_size=BATCH_SIZE, num_threads=args.threads, device_id=None, seed=1
    )
    pipeline.build()
    start = time.perf_counter()
    for _ in range(args.steps):
        pipeline.run()
    print(args.steps * BATCH_SIZE / (time.perf_counter() - start))


if __name__ == "__main__":
    main()
