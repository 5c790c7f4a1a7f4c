"""Times one peer loader and prints its rate. Run it with that peer's Python."""

import argparse
import math
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

BATCH_SIZE, SIDE, WARMUP_STEPS = 64, 224, 8
MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
AREA, ASPECT = (0.08, 1.0), (3 / 4, 4 / 3)
CHAIN_LENGTHS = (100, 1000)
LARGE_BATCH_SIZE = 1024


def dali_steps(outputs: Any, batch_size: int, threads: int, gpu: bool = False) -> Iterator[object]:
    from nvidia.dali import Pipeline

    pipeline = Pipeline(
        batch_size=batch_size, num_threads=threads, device_id=0 if gpu else None, seed=1
    )
    with pipeline:
        pipeline.set_outputs(*outputs())
    while True:
        yield pipeline.run()


def dali_recipe(
    files: list[str], threads: int, gpu: bool = False, batch_size: int = BATCH_SIZE
) -> Iterator[object]:
    from nvidia.dali import fn, types

    def outputs() -> list[Any]:
        data, label = fn.readers.file(files=files, random_shuffle=True, initial_fill=128)
        # Its fastest form, which also decodes only the window.
        image = fn.decoders.image_random_crop(
            data, random_area=AREA, random_aspect_ratio=ASPECT, device="mixed" if gpu else "cpu"
        )
        image = fn.resize(image, size=[SIDE, SIDE], interp_type=types.INTERP_LINEAR, antialias=True)
        mirror = fn.random.coin_flip()
        return [fn.crop_mirror_normalize(image, mean=MEAN, std=STD, mirror=mirror), label]

    return dali_steps(outputs, batch_size, threads, gpu)


def dali_chain(length: int, _files: list[str], threads: int) -> Iterator[object]:
    from nvidia.dali import fn

    sys.setrecursionlimit(20 * length)  # DALI walks its graph recursively.

    def outputs() -> list[Any]:
        value = fn.random.uniform()
        for _ in range(length):
            value = fn.copy(value)
        return [value]

    return dali_steps(outputs, 1, threads)


def torch_recipe(files: list[str], threads: int) -> Iterator[object]:
    import torch
    from torchvision import io
    from torchvision.transforms import v2

    transform = v2.Compose(
        [
            v2.RandomResizedCrop(SIDE, AREA, ASPECT, antialias=True),
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32),
            v2.Normalize(MEAN, STD, inplace=True),
        ]
    )

    class Photos:
        def __len__(self) -> int:
            return max(len(files), 1_000_000)  # One long epoch, so that workers never restart.

        def __getitem__(self, index: int) -> tuple[Any, int]:
            path = files[index % len(files)]
            return transform(io.decode_image(path, mode=io.ImageReadMode.RGB)), index

    loader = torch.utils.data.DataLoader(
        Photos(), BATCH_SIZE, shuffle=True, num_workers=threads, multiprocessing_context="fork"
    )
    yield from loader


def torch_gpu_recipe(files: list[str], _threads: int) -> Iterator[object]:
    import torch
    from torchvision import io
    from torchvision.transforms import v2

    augment = v2.Compose([v2.RandomResizedCrop(SIDE, AREA, ASPECT), v2.RandomHorizontalFlip()])
    normalize = v2.Normalize(MEAN, STD, inplace=True)
    while True:
        data = [io.read_file(path) for path in random.choices(files, k=BATCH_SIZE)]
        images = io.decode_jpeg(data, mode=io.ImageReadMode.RGB, device="cuda")
        batch = normalize(torch.stack([augment(image) for image in images]).float())
        torch.cuda.synchronize()
        yield batch


def random_window(width: int, height: int) -> tuple[int, int, int, int]:
    """Returns its width, height, left and top."""
    for _ in range(10):
        area = random.uniform(*AREA) * width * height
        aspect = math.exp(random.uniform(*map(math.log, ASPECT)))
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            return across, down, random.randint(0, width - across), random.randint(0, height - down)
    return width, height, 0, 0


def spdl_recipe(files: list[str], threads: int) -> Iterator[object]:
    import numpy as np
    from spdl import io
    from spdl.pipeline import PipelineBuilder

    mean, scale = np.array([MEAN, 1 / np.array(STD)], np.float32).reshape(2, 3, 1, 1)

    def load(path: str) -> Any:
        packets = io.demux_image(path)
        window = ":".join(map(str, random_window(packets.width, packets.height)))
        filters = f"crop={window},scale={SIDE}:{SIDE}:flags=bilinear"
        filters += ",hflip" * (random.random() < 0.5) + ",format=rgb24"
        return io.to_numpy(io.convert_frames(io.decode_packets(packets, filter_desc=filters)))

    def collate(images: list[Any]) -> Any:
        batch = np.empty((len(images), 3, SIDE, SIDE), np.float32)
        for slot, image in zip(batch, images, strict=True):
            np.multiply(np.subtract(image.transpose(2, 0, 1), mean, out=slot), scale, out=slot)
        return batch

    paths = (path for _ in range(1000) for path in random.sample(files, len(files)))
    stages = PipelineBuilder().add_source(paths).pipe(load, concurrency=threads)
    pipeline = stages.aggregate(BATCH_SIZE).pipe(collate).add_sink(2).build(num_threads=threads)
    with pipeline.auto_stop():
        yield from pipeline.get_iterator(timeout=60)


def ffcv_recipe(files: list[str], threads: int) -> Iterator[object]:
    """It first converts the files, untimed, to its own format, as its ImageNet recipe does."""
    import numpy as np
    from ffcv import fields, loader, transforms, writer
    from ffcv.fields import decoders
    from PIL import Image

    class Photos:
        def __len__(self) -> int:
            return len(files)

        def __getitem__(self, index: int) -> tuple[Any, int]:
            return Image.open(files[index]).convert("RGB"), index

    stored = fields.RGBImageField("jpg", max_resolution=500, jpeg_quality=90)
    image = [
        decoders.RandomResizedCropRGBImageDecoder((SIDE, SIDE), AREA, ASPECT),
        transforms.RandomHorizontalFlip(),
        transforms.NormalizeImage(np.array(MEAN), np.array(STD), np.float32),
    ]
    with tempfile.NamedTemporaryFile() as converted:
        columns = {"image": stored, "label": fields.IntField()}
        converter = writer.DatasetWriter(converted.name, columns, num_workers=threads)
        converter.from_indexed_dataset(Photos())
        batches = loader.Loader(
            converted.name,
            BATCH_SIZE,
            threads,
            order=loader.OrderOption.RANDOM,
            pipelines={"image": image, "label": [decoders.IntDecoder()]},
        )
        while True:
            yield from batches


def tf_service_recipe(files: list[str], workers: int) -> Iterator[object]:
    import tensorflow as tf

    def prepare(path: Any) -> Any:
        data = tf.io.read_file(path)
        corner, extent, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(data),
            tf.zeros([0, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=ASPECT,
            area_range=AREA,
            use_image_if_no_bounding_boxes=True,
        )
        window = [corner[0], corner[1], extent[0], extent[1]]
        image = tf.io.decode_and_crop_jpeg(data, window, channels=3)
        image = tf.image.resize(image, (SIDE, SIDE), antialias=True)
        return tf.transpose((tf.image.random_flip_left_right(image) - MEAN) / STD, (2, 0, 1))

    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    config = service.WorkerConfig(dispatcher.target.removeprefix("grpc://"))
    servers = [service.WorkerServer(config) for _ in range(workers)]
    paths = tf.data.Dataset.from_tensor_slices(files).shuffle(len(files)).repeat()
    # Over sockets, as between machines, and without compression, which is slower here.
    remote = service.distribute(
        service.ShardingPolicy.OFF,
        dispatcher.target,
        data_transfer_protocol="grpc",
        compression=None,
        target_workers="ANY",
    )
    yield from paths.map(prepare, num_parallel_calls=1).batch(BATCH_SIZE).apply(remote).prefetch(2)
    servers.clear()


def headrace_loader(files: list[str], threads: int) -> Iterator[object]:
    import headrace
    from headrace.torch import Loader

    recipe = Path(__file__).parents[2] / "examples" / "train.yaml"
    loader = Loader(headrace.load(recipe, {"data": os.path.commonpath(files)}, threads=threads))
    while True:
        yield from loader


LOADERS: dict[str, Callable[[list[str], int], Iterator[object]]] = {
    "dali": dali_recipe,
    **{f"dali-chain-{length}": partial(dali_chain, length) for length in CHAIN_LENGTHS},
    "dali-large-batch": partial(dali_recipe, batch_size=LARGE_BATCH_SIZE),
    "dali-gpu": partial(dali_recipe, gpu=True),
    "ffcv": ffcv_recipe,
    "headrace": headrace_loader,
    "spdl": spdl_recipe,
    "tf-service": tf_service_recipe,
    "torch": torch_recipe,
    "torch-gpu": torch_gpu_recipe,
}


def find_jpegs(folder: Path) -> list[str]:
    paths = folder.resolve().rglob("[!.]*")
    return sorted(str(path) for path in paths if path.suffix.lower() in {".jpg", ".jpeg"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loader", choices=LOADERS)
    parser.add_argument("photos", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("steps", type=int)
    args = parser.parse_args()

    steps = LOADERS[args.loader](find_jpegs(args.photos), args.threads)
    for _ in range(WARMUP_STEPS):
        next(steps)
    start = time.perf_counter()
    for _ in range(args.steps):
        next(steps)
    print(args.steps / (time.perf_counter() - start))


if __name__ == "__main__":
    main()
