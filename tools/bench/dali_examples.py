"""Times an example recipe in DALI on the CPU, and prints its steps per second."""

import argparse
import time
from pathlib import Path
from typing import Any

from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug.rand_augment import rand_augment
from peers import AREA, ASPECT, MEAN, SIDE, STD, WARMUP_STEPS

LINEAR = {"interp_type": types.INTERP_LINEAR, "antialias": True}


def read(folder: Path, pattern: str, labels: bool = False) -> Any:
    files = sorted(str(path) for path in folder.glob(pattern))
    numbers = [index % 1000 for index in range(len(files))]
    data, label = fn.readers.file(files=files, labels=numbers, shuffle_after_epoch=True)
    return (data, label) if labels else data


def draw(low: float, high: float) -> Any:
    return fn.random.uniform(range=(low, high))


def chance(probability: float) -> Any:
    return fn.random.coin_flip(probability=probability, dtype=types.BOOL)


def randaugment_mixup(data: Path) -> Any:
    jpeg, label = read(data, "images/*", labels=True)
    image = fn.decoders.image_random_crop(jpeg, random_area=AREA, random_aspect_ratio=ASPECT)
    image = fn.flip(fn.resize(image, size=[SIDE, SIDE], **LINEAR), horizontal=fn.random.coin_flip())
    image = rand_augment(
        image, n=2, m=9, shape=[SIDE, SIDE], fill_value=0, interp_type=types.INTERP_NN
    )
    image = fn.crop_mirror_normalize(image, mean=MEAN, std=STD)
    share, order = fn.random.beta(alpha=0.8, beta=0.8), fn.batch_permutation()
    target = fn.one_hot(label, num_classes=1000)
    return tuple(
        share * x + (1 - share) * fn.permute_batch(x, indices=order) for x in (image, target)
    )


def view(photo: Any) -> Any:
    image = fn.random_resized_crop(photo, size=SIDE, **LINEAR)
    if chance(0.8):
        image = fn.color_twist(
            image,
            brightness=draw(0.6, 1.4),
            contrast=draw(0.6, 1.4),
            saturation=draw(0.6, 1.4),
            hue=draw(-36, 36),
        )
    image = fn.hsv(image, saturation=fn.random.coin_flip(probability=0.8, dtype=types.BOOL) * 1.0)
    if chance(0.5):
        image = fn.gaussian_blur(image, sigma=draw(0.1, 2))
    return fn.crop_mirror_normalize(image, mean=MEAN, std=STD, mirror=fn.random.coin_flip())


def two_views(data: Path) -> Any:
    photo = fn.decoders.image(read(data, "images/*"))
    return view(photo), view(photo)


def segmentation(data: Path) -> Any:
    # The same seed gives both the same window.
    window = {"random_area": (0.25, 1), "random_aspect_ratio": ASPECT, "seed": 1}
    image = fn.decoders.image_random_crop(read(data, "images/*"), **window)
    mask = fn.decoders.image_random_crop(read(data, "masks/*"), output_type=types.GRAY, **window)
    heads = fn.random.coin_flip()
    image = fn.resize(image, size=[480, 480], **LINEAR)
    mask = fn.resize(mask, size=[480, 480], interp_type=types.INTERP_NN, antialias=False)
    return fn.crop_mirror_normalize(image, mean=MEAN, std=STD, mirror=heads), fn.flip(
        mask, horizontal=heads
    )


def detection(data: Path) -> Any:
    jpeg, boxes, labels = fn.readers.coco(
        file_root=str(data / "images"),
        annotations_file=str(data / "annotations.json"),
        ltrb=True,
        ratio=True,
        skip_empty=True,
        shuffle_after_epoch=True,
    )
    anchor, shape, boxes, labels = fn.random_bbox_crop(
        boxes,
        labels,
        thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
        scaling=[0.3, 1],
        aspect_ratio=[0.5, 2],
        bbox_layout="xyXY",
    )
    image = fn.resize(fn.decoders.image_slice(jpeg, anchor, shape), size=[300, 300], **LINEAR)
    image = fn.color_twist(
        image,
        brightness=draw(0.875, 1.125),
        contrast=draw(0.5, 1.5),
        saturation=draw(0.5, 1.5),
        hue=draw(-18, 18),
    )
    heads = fn.random.coin_flip()
    return (
        fn.crop_mirror_normalize(image, mean=MEAN, std=STD, mirror=heads),
        fn.bb_flip(boxes, ltrb=True, horizontal=heads),
        labels,
    )


def speech(data: Path) -> Any:
    sound, _ = fn.decoders.audio(read(data, "sounds/*"), downmix=True, sample_rate=16000)
    power = fn.spectrogram(
        fn.preemphasis_filter(sound), nfft=512, window_length=400, window_step=160
    )
    mel = fn.mel_filter_bank(power, nfilter=80, sample_rate=16000)
    return fn.normalize(fn.to_decibels(mel, reference=1, cutoff_db=-80), axes=[1])


def main() -> None:
    recipes = {
        recipe.__name__.replace("_", "-"): recipe
        for recipe in (randaugment_mixup, two_views, segmentation, detection, speech)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=recipes)
    parser.add_argument("data", type=Path)
    for name in ("threads", "steps", "batch_size"):
        parser.add_argument(name, type=int)
    args = parser.parse_args()
    recipe = recipes[args.recipe]
    define = pipeline_def(enable_conditionals=recipe in (randaugment_mixup, two_views))(recipe)
    pipeline = define(
        args.data, batch_size=args.batch_size, num_threads=args.threads, device_id=None, seed=1
    )
    for _ in range(WARMUP_STEPS):
        pipeline.run()
    start = time.perf_counter()
    for _ in range(args.steps):
        pipeline.run()
    print(args.steps / (time.perf_counter() - start))


if __name__ == "__main__":
    main()
