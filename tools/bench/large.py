"""The recipe at ten times its usual sizes."""

from pathlib import Path
from typing import Any

import numpy as np
from local import compare_epochs, distinct_copies
from measure import RECIPE, Bench, execute
from peers import BATCH_SIZE, LARGE_BATCH_SIZE, STD, find_jpegs
from PIL import Image, ImageOps

TILE_SIZE, TILES_ACROSS = (500, 375), 8  # 4000 by 3000 pixels.
PHOTO_STEPS = 4
DOWNSCALE_TO = 750
BUDGET_MIB, BUDGET_THREADS = 256, 16
HUGE_SIZE = (10_000, 10_000)


def batches(bench: Bench) -> None:
    folder = distinct_copies(bench)
    steps = bench.args.steps * BATCH_SIZE // LARGE_BATCH_SIZE
    flags = [f"--set=data={folder}", f"--batch-size={LARGE_BATCH_SIZE}", "--last-batch=drop"]
    others = {}
    if bench.args.dali:
        others["DALI, CPU"] = bench.peer(
            bench.args.dali, "dali-large-batch", steps, LARGE_BATCH_SIZE, folder
        )
    compare_epochs(f"Batches of {LARGE_BATCH_SIZE}", bench, steps, flags, others)


def mosaics(source: Path, folder: Path) -> None:
    """Tiled, since an enlarged photo would have less detail than a camera's."""
    folder.mkdir()
    tiles = [
        ImageOps.fit(Image.open(path).convert("RGB"), TILE_SIZE)
        for path in find_jpegs(source)[:256]
    ]
    width, height = TILE_SIZE
    for number in range(PHOTO_STEPS * BATCH_SIZE):
        mosaic = Image.new("RGB", (TILES_ACROSS * width, TILES_ACROSS * height))
        for place in range(TILES_ACROSS**2):
            row, column = divmod(place, TILES_ACROSS)
            mosaic.paste(tiles[(number + place) % len(tiles)], (column * width, row * height))
        mosaic.save(folder / f"{number}.jpg", quality=90)


def downscaled(recipe: Path, folder: Path) -> Path:
    text = recipe.read_text()
    path = folder / f"downscaled-{recipe.name}"
    path.write_text(
        text.replace("op: decoders.image,", f"op: decoders.image, downscale_to: {DOWNSCALE_TO},")
    )
    return path


def print_error(bench: Bench, data: str) -> None:
    """Without a crop, whose edges would move by up to a scaled pixel."""
    exact = bench.scratch / "resize.yaml"
    exact.write_text(RECIPE.read_text().replace("op: random_resized_crop", "op: resize"))
    images = []
    for recipe in (exact, downscaled(exact, bench.scratch)):
        out = bench.scratch / recipe.stem
        bench.run(recipe, 1, data, f"--out={out}")
        images.append(np.stack([np.load(path) for path in sorted(out.glob("image/*"))]))
    levels = np.abs(images[0] - images[1]) * np.reshape(STD, (3, 1, 1))
    print(
        f"downscale_to is off by {levels.mean():.2f} levels of 255, and {levels.max():.0f} at most"
    )


def photos(bench: Bench) -> None:
    folder = bench.scratch / "large"
    mosaics(bench.args.photos, folder)
    data = f"--set=data={folder}"
    others = {
        f"First, downscale_to {DOWNSCALE_TO}": bench.headrace(
            downscaled(RECIPE, bench.scratch), PHOTO_STEPS, data
        )
    }
    if bench.args.dali:
        others["DALI, CPU"] = bench.peer(bench.args.dali, "dali", PHOTO_STEPS, BATCH_SIZE, folder)
    compare_epochs("12-megapixel photos", bench, PHOTO_STEPS, [data], others)
    print_error(bench, data)


def peak_mib(bench: Bench, folder: Path, threads: int, budget_mib: int) -> float:
    flags = [f"--threads={threads}", f"--memory-budget-mib={budget_mib}", "--batch-size=16"]
    program = bench.args.bin / "headrace"
    return execute(program, "run", RECIPE, f"--set=data={folder}", *flags)[1] / 2**20 * 1e6


def budget(bench: Bench) -> None:
    """Peak memory on tiny files mixed with huge ones, beside what each kind takes alone."""
    tiles = Image.open(find_jpegs(bench.args.photos)[0]).convert("RGB")
    tiny, mixed = bench.scratch / "tiny", bench.scratch / "mixed"
    for folder in (tiny, mixed):
        folder.mkdir()
        for number in range(200):
            tiles.resize((32, 32)).save(folder / f"{number}.png")
    huge = tiles.resize(HUGE_SIZE, Image.Resampling.NEAREST)
    kinds: dict[str, dict[str, Any]] = {
        "baseline.jpg": {},
        "progressive.jpg": {"progressive": True},
        "plain.png": {"compress_level": 1},
        "deflated.tif": {"compression": "tiff_adobe_deflate"},
        "lossy.webp": {"method": 0},
    }
    idle = peak_mib(bench, tiny, BUDGET_THREADS, BUDGET_MIB)
    print(f"\nPeak MiB at {BUDGET_THREADS} threads and a budget of {BUDGET_MIB} MiB")
    print(f"  {'tiny files alone':<36}{idle:>6.0f}")
    for name, options in kinds.items():
        alone = bench.scratch / name
        alone.mkdir()
        huge.save(alone / name, **options)
        for copy in range(8):
            for folder in (alone, mixed):
                (folder / f"{copy}-{name}").hardlink_to(alone / name)
        print(f"  {name + ' alone, on one thread':<36}{peak_mib(bench, alone, 1, 1):>6.0f}")
    for _ in range(bench.args.rounds):
        peak = peak_mib(bench, mixed, BUDGET_THREADS, BUDGET_MIB)
        print(f"  {'all of them together':<36}{peak:>6.0f}", flush=True)
