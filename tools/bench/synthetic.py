"""Makes data for the example recipes from some photos. Masks, boxes and sounds are synthetic."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import soundfile
from PIL import Image, ImageDraw

RATE = 16_000


def jpegs(photos: Path) -> list[Path]:
    return sorted(p for p in photos.rglob("[!.]*") if p.suffix.lower() in {".jpg", ".jpeg"})


def annotate(photos: Path, folder: Path) -> None:
    """Writes images/, masks/ and annotations.json, with an ellipse in the mask for each box."""
    random = np.random.default_rng(1)
    images: list[dict[str, object]] = []
    objects: list[dict[str, object]] = []
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for index, photo in enumerate(jpegs(photos)):
        shutil.copy(photo, folder / "images" / f"{index:06}.jpg")
        size = Image.open(photo).size
        images.append(
            {"id": index, "file_name": f"{index:06}.jpg", "width": size[0], "height": size[1]}
        )
        mask = Image.new("L", size)
        for _ in range(random.integers(1, 8)):
            extent = random.uniform(0.1, 0.6, 2) * size
            corner = random.uniform(0, size - extent)
            label = int(random.integers(1, 21))
            ImageDraw.Draw(mask).ellipse([*corner, *(corner + extent)], label)
            objects.append(
                {
                    "id": len(objects),
                    "image_id": index,
                    "category_id": label,
                    "iscrowd": 0,
                    "bbox": [*corner, *extent],
                }
            )
        mask.save(folder / "masks" / f"{index:06}.png")
    categories = [{"id": label, "name": f"thing {label}"} for label in range(1, 21)]
    coco = {"images": images, "annotations": objects, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(coco))


def speak(folder: Path, count: int) -> None:
    """Writes speech.csv and FLAC files as long as LibriSpeech's: gliding vowels over noise."""
    random = np.random.default_rng(1)
    (folder / "sounds").mkdir(parents=True)
    rows = ["path,text"]
    for index in range(count):
        time = np.arange(int(random.uniform(8, 16) * RATE)) / RATE
        phase = 2 * np.pi * np.cumsum(random.uniform(100, 220) + 30 * np.sin(3 * time)) / RATE
        voice = sum(np.sin(n * phase) / n for n in range(1, 12)) * np.sin(5 * time + index) ** 2
        soundfile.write(
            folder / "sounds" / f"{index:04}.flac",
            0.1 * voice + random.normal(0, 0.003, time.size),
            RATE,
        )
        rows.append(f"sounds/{index:04}.flac,utterance {index}")
    (folder / "speech.csv").write_text("\n".join(rows))


def pack(photos: Path, folder: Path, per_shard: int) -> None:
    """Writes class folders as WebDataset shards, in the order of `readers.file`."""
    folder.mkdir(parents=True)
    classes = sorted(path for path in photos.iterdir() if path.is_dir())
    for index, photo in enumerate(jpegs(photos)):
        label = folder / "label"
        label.write_text(str(classes.index(photo.parent)))
        with tarfile.open(folder / f"{index // per_shard:03}.tar", "a", dereference=True) as shard:
            shard.add(photo, f"{index:06}.jpg")
            shard.add(label, f"{index:06}.cls")
        label.unlink()


def read_from_shards(recipe: str) -> str:
    """Rewrites a pipeline file that reads class folders, for what `pack` makes of them."""
    recipe = recipe.replace("readers.file, file_root", "readers.webdataset, ext: [jpg, cls], paths")
    return recipe.replace("files.data", "files.jpg").replace("files.label", "files.cls")
