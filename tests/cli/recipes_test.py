"""The example recipes."""

import json

import numpy as np
import pytest
import synthetic
from conftest import TRAIN, headrace, load, run
from PIL import Image

RECIPES = ["randaugment-mixup", "two-views", "segmentation", "detection", "speech"]


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_gives_one_stream_however_it_runs(name, photos, pool, tmp_path):
    data = photos if name in RECIPES[:2] else tmp_path / "data"
    synthetic.speak(data, 3) if name == "speech" else synthetic.annotate(photos, tmp_path / "data")
    pool.add()
    targets = headrace("--version").stdout.splitlines()[-1].split(":")[-1].replace(",", " ").split()
    ways = [
        ["--no-optimize", "--threads=1"],
        pool.flags,
        *(["--simd", target] for target in targets),
    ]
    if name != "randaugment-mixup":
        ways.append(["--batch-size=3"])
    assert len({run(TRAIN.with_stem(name), data, *flags)["digest"] for flags in ways}) == 1
    headrace(
        "preview", TRAIN.with_stem(name), f"--set=data={data}", "--out", tmp_path / "sheet.png"
    )
    assert np.std(Image.open(tmp_path / "sheet.png")) > 10


def test_boxes_follow_their_image(tmp_path):
    (tmp_path / "images").mkdir()
    pixels = np.zeros((240, 320, 3), np.uint8)
    pixels[40:160, 60:220] = 255
    Image.fromarray(pixels).save(tmp_path / "images" / "a.jpg", quality=95)
    coco = {
        "images": [
            {"id": id, "file_name": "a.jpg", "width": 320, "height": 240} for id in range(40)
        ],
        "categories": [{"id": 1, "name": "square"}],
        "annotations": [
            {"image_id": id, "category_id": 1, "bbox": [60, 40, 160, 120]} for id in range(40)
        ],
    }
    (tmp_path / "annotations.json").write_text(json.dumps(coco))
    recipe = TRAIN.with_stem("detection")
    run(recipe, tmp_path, "--out", tmp_path / "out")
    for image, (box,) in zip(
        load(tmp_path / "out" / "image"), load(tmp_path / "out" / "boxes"), strict=True
    ):
        rows, columns = np.nonzero(image[1] > 0.2)
        assert (
            np.abs(box * 300 - [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).max()
            < 3
        )
    assert "photo + cropped + resized" in headrace("explain", recipe, "--set=data=x").stdout
