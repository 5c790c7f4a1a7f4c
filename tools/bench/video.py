"""The parts of the benchmark for video. As a script, it is the part with latency."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
from local_s3 import LocalS3
from measure import HERE, ISOLATED, RECIPE, Bench, Contender, Measurement, compare, execute
from tables import counting_bytes

import storage

VIDEO = RECIPE.with_name("video.yaml")
LEROBOT = RECIPE.with_name("lerobot.yaml")
COPIES = 20
CLIPS_IN_A_STEP = 4
FULL_HD = ["-vf", "scale=1920:1080", "-c:v", "libx264", "-preset", "fast"]


def distinct_copies(sources: list[Path], folder: Path) -> Path:
    """Each starts at another time, since clips of equal files would share their decodes."""
    for source in sources:
        (folder / source.stem).mkdir(parents=True)
        for copy in range(COPIES):
            target = folder / source.stem / f"{copy}{source.suffix}"
            ffmpeg("-i", source, "-an", "-c", "copy", "-output_ts_offset", copy, target)
    return folder


def ffmpeg(*words: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", *map(str, words)], check=True)


def peer(
    bench: Bench, python: Path, task: str, data: Path, steps: int, batch_size: int
) -> Contender:
    def measure() -> Measurement:
        job = [task, data, bench.args.threads, steps]
        line, peak = execute(python, HERE / "video_peers.py", *job)
        return Measurement(float(line) * batch_size, peak)

    return measure


def clips(bench: Bench) -> None:
    args = bench.args
    if not args.videos or not args.torch:
        return
    os.environ["HEADRACE_CACHE_DIR"] = str(bench.scratch / "cache")
    originals = sorted(args.videos.glob("*/*"))
    enlarged = [bench.scratch / f"{source.stem}.mp4" for source in originals]
    for source, target in zip(originals, enlarged, strict=True):
        ffmpeg("-i", source, *FULL_HD, target)
    for title, sources, steps in (
        ("Clips", originals, args.steps),
        ("Clips of 1080p", enlarged, max(args.steps // 4, 1)),
    ):
        folder = distinct_copies(sources, bench.scratch / title)
        data = f"--set=data={folder}"
        execute(args.bin / "headrace", "index", VIDEO, data)
        contenders = {
            "Headrace": bench.headrace(VIDEO, steps, data),
            "Headrace, 4 together": bench.headrace(VIDEO, 2 * steps, data, "--set=together=4"),
            "TorchCodec": peer(bench, args.torch, "clips", folder, steps, CLIPS_IN_A_STEP),
        }
        compare(title, "clips/s", contenders, args.rounds)
    if args.weed:
        subprocess.run([*ISOLATED, sys.executable, __file__], input=pickle.dumps(bench), check=True)


def with_latency(bench: Bench) -> None:
    args, cores, folder = bench.args, os.sched_getaffinity(0), bench.scratch / "Clips"
    os.sched_setaffinity(0, {max(cores)})
    with LocalS3(args.weed, bench.scratch / "video-store") as server:
        port = server.ports["s3.port"]
        server.upload(RECIPE.parent, "bench/first")  # A large file needs a volume to be there.
        data = f"--set=data={server.upload(folder, 'bench/clips')}"
        storage.delay_requests(port)
        subprocess.run(
            ["/usr/sbin/iptables", *f"-A OUTPUT -p tcp --sport {port}".split()], check=True
        )
        os.sched_setaffinity(0, cores)
        os.environ.update(server.environment())
        execute(args.bin / "headrace", "index", VIDEO, data)
        sent: list[int] = []
        contenders = {
            "S3": counting_bytes(bench.headrace(VIDEO, args.steps, data), sent),
            "Local": bench.headrace(VIDEO, args.steps, f"--set=data={folder}"),
        }
        compare("Clips, 20 ms away", "clips/s", contenders, args.rounds)
        fetched = np.median(sent) / args.steps / CLIPS_IN_A_STEP
        size = np.mean([file.stat().st_size for file in folder.glob("*/*")])
        print(f"A clip fetched {fetched / 1e3:.0f} kB, of files that average {size / 1e3:.0f} kB")


def robot(bench: Bench) -> None:
    args, folder = bench.args, bench.scratch / "robot"
    if not args.videos or not args.lerobot:
        return
    os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=str(bench.scratch / "hf"), SVT_LOG="1")
    os.environ["HEADRACE_CACHE_DIR"] = str(bench.scratch / "cache")
    execute(args.lerobot, HERE / "video_peers.py", "record", folder, args.videos, 0)
    execute(args.bin / "headrace", "index", LEROBOT, f"--set=data={folder}")
    contenders = {
        "Headrace": bench.headrace(LEROBOT, args.steps, f"--set=data={folder}"),
        "LeRobot": peer(bench, args.lerobot, "robot", folder, args.steps, 16),
    }
    compare("LeRobot", "samples/s", contenders, args.rounds)


if __name__ == "__main__":
    with_latency(pickle.load(sys.stdin.buffer))
