"""The part of the benchmark for a dataset of LAION's size, behind a store that generates it."""

import contextlib
import io
import os
import statistics
import subprocess
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path

import synthetic
from measure import RECIPE, Bench, execute
from PIL import Image

SAMPLES_PER_SHARD = 10_000
SHARD_COUNTS = (4_000, 40_000)
LONG_STEPS = 1500  # Enough to fill the room that a reader has for pages of its index.


def write_shard(photos: Path, path: Path) -> None:
    """Of thumbnails, as img2dataset makes them."""
    files = []
    for photo in synthetic.jpegs(photos):
        Image.open(photo).convert("RGB").resize((256, 256)).save(
            file := io.BytesIO(), "JPEG", quality=95
        )
        files.append(file.getvalue())
    with tarfile.open(path, "w") as shard:
        for number in range(SAMPLES_PER_SHARD):
            image = files[number % len(files)] + b"%d of the shard" % number
            for field, data in (("jpg", image), ("cls", b"%d" % (number % 1000))):
                member = tarfile.TarInfo(f"{number:09}.{field}")
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))


@contextlib.contextmanager
def store(bench: Bench, files: list[Path], count: int, delay_ms: int) -> Iterator[str]:
    command = [bench.args.bin / "headrace-huge-store", *files, str(count), str(delay_ms)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()


def first_batch(bench: Bench) -> None:
    shard, recipe, index = (bench.scratch / name for name in ("a.tar", "huge.yaml", "index"))
    write_shard(bench.args.photos, shard)
    text = synthetic.read_from_shards(RECIPE.read_text())
    recipe.write_text(text.replace("random_shuffle", f"index_root: {index}, random_shuffle"))
    execute(bench.args.bin / "headrace", "index", recipe, f"--set=data={shard}")
    files = [shard, *index.glob("*.table"), *index.glob("*.summary")]
    recipe.write_text(text.replace("random_shuffle", "index_root: s3://data/index, random_shuffle"))
    os.environ.update(AWS_NO_SIGN_REQUEST="1", no_proxy="127.0.0.1")

    def rank(endpoint: str, paths: str, steps: int) -> tuple[float, float]:
        os.environ["AWS_ENDPOINT_URL_S3"] = endpoint
        start = time.monotonic()
        _, peak = bench.run(recipe, steps, f"--set=data={paths}", "--shard=3/8")
        return time.monotonic() - start, peak

    print(f"\n{'First batch of a rank':<28}{'40M, s':>8}{'400M, s':>9}   Ratio (range)")
    for delay in (0, 20):
        with contextlib.ExitStack() as stack:
            stores = {n: stack.enter_context(store(bench, files, n, delay)) for n in SHARD_COUNTS}
            for name, form in (
                ("folder", "s3://data/set/"),
                ("braces", "s3://data/set/{00000..N}.tar"),
            ):
                rounds = [
                    [rank(stores[n], form.replace("N", str(n - 1)), 1)[0] for n in SHARD_COUNTS]
                    for _ in range(bench.args.rounds)
                ]
                small, large = map(statistics.median, zip(*rounds, strict=True))
                ratios = [second / first for first, second in rounds]
                spread = (
                    f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
                )
                print(
                    f"{f'{name}, {delay} ms away':<28}{small:>8.2f}{large:>9.2f}   {spread}",
                    flush=True,
                )
            seconds, peak = rank(stores[SHARD_COUNTS[-1]], "s3://data/set/", LONG_STEPS)
            print(f"{LONG_STEPS} steps of 400M: {seconds:.1f} s, and {peak:.0f} MB at the peak")
