"""usage: video_peers.py TASK DATA WORKERS STEPS. Prints steps per second.

The task `record` writes a LeRobot dataset instead, of the videos whose folder stands for WORKERS.
"""

import itertools
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import v2

FRAMES, STRIDE, STEP = 16, 4, 16
REACH = (FRAMES - 1) * STRIDE + 1
CAMERAS = ("observation.images.top", "observation.images.wrist")
FPS, EPISODES, EPISODE_FRAMES, ACTIONS = 30, 12, 150, 50


class Clips:
    """The recipe of examples/video.yaml."""

    def __init__(self, root: Path) -> None:
        self.starts = [
            (path, start)
            for path in sorted(root.glob("*/*"))
            for start in range(0, len(VideoDecoder(path)) - REACH + 1, STEP)
        ]
        self.transform = v2.Compose(
            [
                v2.RandomResizedCrop(224),
                v2.RandomHorizontalFlip(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
            ]
        )

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> Any:
        path, start = self.starts[index]
        decoder = VideoDecoder(path, num_ffmpeg_threads=1)
        return self.transform(decoder.get_frames_in_range(start, start + REACH, STRIDE).data)


def record(root: Path, videos: Path) -> None:
    """With LeRobot's defaults, from two cameras of 640x480."""
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    camera = {"dtype": "video", "shape": (480, 640, 3), "names": ["height", "width", "channels"]}
    joints = {"dtype": "float32", "shape": (6,), "names": None}
    features = dict.fromkeys(CAMERAS, camera) | {"observation.state": joints, "action": joints}
    dataset = LeRobotDataset.create("bench/robot", FPS, features=features, root=root)
    decoders = itertools.cycle([VideoDecoder(path) for path in sorted(videos.glob("*/*"))])
    random, resize = np.random.default_rng(0), v2.Resize((480, 640))
    for _ in range(EPISODES):
        footage = {name: next(decoders) for name in CAMERAS}
        for number in range(EPISODE_FRAMES):
            frame: dict[str, Any] = {
                name: resize(video[number % len(video)]).permute(1, 2, 0).numpy()
                for name, video in footage.items()
            }
            frame["observation.state"], frame["action"] = random.random((2, 6), np.float32)
            dataset.add_frame(frame | {"task": "Put the bottle in the box."})
        dataset.save_episode()
    dataset.finalize()


def loader(task: str, root: Path, workers: int) -> Iterable[Any]:
    if task == "clips":
        dataset, batch_size = Clips(root), 4
    else:
        from lerobot.datasets.lerobot_dataset import LeRobotDataset

        windows = {"action": [step / FPS for step in range(ACTIONS)]}
        dataset, batch_size = LeRobotDataset("bench/robot", root, delta_timestamps=windows), 16
    batches: Iterable[Any] = DataLoader(
        dataset, batch_size, shuffle=True, num_workers=workers, persistent_workers=True
    )
    return batches


def main(task: str, data: str, workers: str, steps: str) -> None:
    if task == "record":
        record(Path(data), Path(workers))
        print("written")
        return
    batches = itertools.chain.from_iterable(
        itertools.repeat(loader(task, Path(data), int(workers)))
    )
    for _ in range(int(workers)):  # The start of the workers is not timed.
        next(batches)
    start = time.monotonic()
    for _ in range(int(steps)):
        next(batches)
    print(int(steps) / (time.monotonic() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
