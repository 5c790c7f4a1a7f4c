"""Pixels against Pillow's, which are also torchvision's."""

import io
import json

import numpy as np
import pytest
from conftest import ROOT, headrace, load, picture, run
from PIL import Image, ImageOps
from pipelines import apply, assert_near, each, photo

FILTERS = {
    "nearest": Image.NEAREST,
    "linear": Image.BILINEAR,
    "cubic": Image.BICUBIC,
    "lanczos": Image.LANCZOS,
}


def decode(tmp_path, files, decoder=None, after=None):
    """Returns the images of the files that decode, and the other files."""
    ops = {
        "files": {"op": "readers.file", "files": [str(file) for file in files]},
        "image": {"op": "decoders.image", "inputs": ["files.data"], **(decoder or {})},
        "out": {"inputs": ["image"], **(after or {"op": "copy"})},
    }
    pipeline = tmp_path / "decode.yaml"
    pipeline.write_text(json.dumps({"ops": ops, "outputs": {"image": "out"}}))
    out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
    summary = headrace("run", pipeline, "--out", out, "--on-error", "skip", "--json").stdout
    refused = [files[bad["sample"]] for bad in json.loads(summary)["bad_samples"]]
    return dict(
        zip([file for file in files if file not in refused], load(out / "image"), strict=True)
    ), refused


def reference(path):
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode.startswith("I"):  # Pillow clips 16-bit grey, where Headrace scales it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGBA").convert("RGB")


@pytest.mark.parametrize("name", FILTERS)
def test_resize_equals_pillow(tmp_path, name):
    random = np.random.default_rng(1)
    files = [tmp_path / f"{index}.png" for index in range(24)]
    for index, file in enumerate(files):
        picture(index, *(int(side) for side in np.exp(random.uniform(0, 6, 2)))).save(file)
    for width, height in [(1, 1), (17, 64), (224, 33)]:
        images, refused = decode(
            tmp_path, files, after={"op": "resize", "size": [height, width], "interp_type": name}
        )
        assert not refused
        for file, image in images.items():
            np.testing.assert_array_equal(
                image, reference(file).resize((width, height), FILTERS[name])
            )


def test_colour_modes_equal_pillow_whatever_the_extension(tmp_path):
    source = picture(0, 37, 21)
    kinds = [("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")]
    kinds += [("JPEG", "RGB", {"progressive": True}), ("JPEG", "RGB", {"subsampling": 0})]
    kinds += [("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    kinds += [("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")]
    kinds += [("PPM", mode, {}) for mode in ("L", "RGB")]
    kinds += [("WEBP", mode, {"lossless": mode == "RGB"}) for mode in ("RGB", "RGBA")]
    kinds += [
        ("TIFF", mode, {"compression": "tiff_lzw"})
        for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")
    ]
    kinds += [
        ("TIFF", "RGB", {"compression": name}) for name in ("raw", "jpeg", "tiff_adobe_deflate")
    ]
    files = [tmp_path / f"{index}.jpg" for index in range(len(kinds))]
    for file, (form, mode, options) in zip(files, kinds, strict=True):
        image = source.convert(mode)
        if mode in ("LA", "RGBA"):
            image.putalpha(source.getchannel(0))
        if mode == "CMYK":
            image = Image.merge(mode, [*image.split()[:3], source.getchannel(1)])
        image.save(file, form, **options)
    images, refused = decode(tmp_path, files)
    assert not refused
    for file in files:
        assert_near(images[file], reference(file))


@pytest.mark.parametrize("extension", ["jpg", "png", "webp"])
def test_exif_orientation(tmp_path, extension):
    files = [tmp_path / f"{orientation}.{extension}" for orientation in range(1, 9)]
    for orientation, file in enumerate(files, 1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        picture(0, 70, 45).save(file, exif=exif)
    whole, _ = decode(tmp_path, files)
    corner, _ = decode(
        tmp_path, files, after={"op": "crop", "crop": [9, 20], "crop_pos_x": 0, "crop_pos_y": 0}
    )
    scaled, _ = decode(tmp_path, files, after={"op": "resize", "size": 16})
    stored, _ = decode(tmp_path, files, decoder={"adjust_orientation": False})
    for file in files:
        np.testing.assert_array_equal(whole[file], reference(file))
        np.testing.assert_array_equal(corner[file], whole[file][:9, :20])
        np.testing.assert_array_equal(
            scaled[file], reference(file).resize((16, 16), Image.BILINEAR)
        )
        np.testing.assert_array_equal(stored[file], Image.open(file))


def assert_validation_recipe(pipeline, photos, tmp_path):
    run(pipeline, photos, "--out", tmp_path / "out")
    files = sorted(photos.glob("*/*"))
    for file, image in zip(files, load(tmp_path / "out" / "image"), strict=True):
        whole = Image.open(file).convert("RGB")
        width, height = (int(256 * side / min(whole.size)) for side in whole.size)
        left, top = round((width - 224) / 2), round((height - 224) / 2)
        expected = whole.resize((width, height), Image.BILINEAR).crop(
            (left, top, left + 224, top + 224)
        )
        levels = image.transpose(1, 2, 0) * [58.395, 57.12, 57.375] + [123.675, 116.28, 103.53]
        assert np.abs(levels - np.asarray(expected)).max() < 0.001, file


def test_validation_recipe(photos, tmp_path):
    assert_validation_recipe(ROOT / "examples" / "validate.yaml", photos, tmp_path)


def test_validation_recipe_on_real_photos(shared, tmp_path):
    assert_validation_recipe(
        shared / "pipelines" / "val.yaml", shared / "data" / "photos", tmp_path
    )


def test_png_suite(shared, tmp_path):
    files = sorted((shared / "data" / "formats" / "pngsuite").rglob("*.png"))
    images, refused = decode(tmp_path, files)
    assert refused == [file for file in files if file.name.startswith("x")]  # Its corrupt files.
    for file, image in images.items():
        np.testing.assert_array_equal(image, reference(file), file.name)


def test_every_other_collection(shared, tmp_path):
    suffixes = {".jpg", ".png", ".webp", ".tiff", ".bmp", ".ppm"}
    files = sorted(
        file
        for file in (shared / "data" / "formats").rglob("*")
        if file.suffix in suffixes and "pngsuite" not in file.parts
    )
    images, refused = decode(tmp_path, files)
    for file, image in images.items():
        # Pillow loses a pixel of each odd literal run in RLE4. The other file has the same picture.
        same = file.with_name("pal4.bmp") if file.name == "pal4rle.bmp" else file
        np.testing.assert_array_equal(image, reference(same), str(file))
    for file in refused:
        assert ("DNL" if "dnl" in file.name else "12-bit") in apply_to(
            file.read_bytes(), status=1
        ), file


def apply_to(data, op="decoders.image", **arguments):
    found = each(op, [np.frombuffer(data, np.uint8)], **arguments)
    return found if "status" in arguments else found[0]


def saved(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def test_depth_indices_and_grey_on_request():
    deep = np.random.default_rng(0).integers(0, 65536, (9, 14), np.uint16)
    palette = picture(0, 14, 9).quantize(11)
    for form in ("PNG", "TIFF"):
        assert_near(
            apply_to(saved(Image.fromarray(deep), form), dtype="uint16", output_type="gray")[
                ..., 0
            ],
            deep,
        )
    for form in ("PNG", "TIFF", "BMP"):
        assert_near(apply_to(saved(palette, form), output_type="indices")[..., 0], palette)
        assert_near(
            apply_to(saved(palette, form), output_type="gray")[..., 0], palette.convert("L")
        )
    assert apply_to(saved(palette, "PNG"), "peek_image_shape").tolist() == [9, 14, 3]


def test_a_cut_file_of_any_format_is_a_bad_sample():
    for form in ("PNG", "TIFF", "BMP", "WEBP", "PPM", "JPEG"):
        whole = saved(picture(0, 60, 40), form)
        for size in (12, len(whole) // 2, len(whole) - 20):
            assert "(sample 0): " in apply_to(whole[:size], status=1), (form, size)


def test_encoders():
    for image in (photo(), photo()[..., 0]):
        assert_near(np.asarray(Image.open(io.BytesIO(apply("encoders.png", image)))), image)
        expected = Image.open(io.BytesIO(saved(Image.fromarray(image), "JPEG", quality=80)))
        assert_near(
            np.asarray(Image.open(io.BytesIO(apply("encoders.jpeg", image, quality=80)))), expected
        )
