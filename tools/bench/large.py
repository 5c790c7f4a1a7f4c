"""The recipe at ten times its usual sizes."""

from pathlib import Path

import numpy as np
from local import compare_epochs, distinct_copies
from measure import RECIPE, Bench
from peers import BATCH_SIZE, LARGE_BATCH_SIZE, STD, find_jpegs
from PIL import Image, ImageOps

TILE_SIZE, TILES_ACROSS = (500, 375), 8  # 4000 by 3000 pixels.
PHOTO_STEPS = 4
DOWNSCALE_TO = 750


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
        f"Cold, downscale_to {DOWNSCALE_TO}": bench.headrace(
            downscaled(RECIPE, bench.scratch), PHOTO_STEPS, data
        )
    }
    if bench.args.dali:
        others["DALI, CPU"] = bench.peer(bench.args.dali, "dali", PHOTO_STEPS, BATCH_SIZE, folder)
    compare_epochs("12-megapixel photos", bench, PHOTO_STEPS, [data], others)
    print_error(bench, data)
