"""Image files as people have them: what Pillow reads has its values, and what it refuses is bad."""

import io
import json
import struct
import zlib

import numpy as np
import pytest
from conftest import headrace, load, picture
from handmade_images import jpeg_segment, png_chunk, replaced, tiff
from PIL import Image
from pipelines import pipeline_file

PHOTO = picture(0, 37, 21)


def saved(image, form, **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def noise(channels, top=256, dtype=np.uint8):
    return np.random.default_rng(channels).integers(0, top, (21, 37, channels)).astype(dtype)


def in_pillow(data):
    """None if it refuses the file."""
    try:
        return np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))[..., :3]
    except (OSError, SyntaxError, ValueError):
        return None


def decoding_pipeline(folder, files, after=None, **decoder):
    paths = [folder / f"{index}.jpg" for index in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data)
    ops = {
        "files": {"op": "readers.file", "files": paths},
        "image": {"op": "decoders.image", "inputs": ["files.data"], **decoder},
        "out": {"inputs": ["image"], **(after or {"op": "copy"})},
    }
    return pipeline_file(folder, ops, ["out"])


@pytest.fixture
def decode(tmp_path_factory):
    """Gives each file's image, or its error message."""

    def run(files, **arguments):
        folder = tmp_path_factory.mktemp("images")
        # The last file keeps the epoch from being empty.
        pipeline = decoding_pipeline(
            folder, [*files, saved(PHOTO.convert("P"), "PNG")], **arguments
        )
        flags = ["--out", folder / "out", "--on-error=skip", "--max-errors=9999", "--json"]
        summary = json.loads(headrace("run", pipeline, *flags).stdout)
        errors = {bad["sample"]: bad["error"] for bad in summary["bad_samples"]}
        images = iter(load(folder / "out" / "out"))
        return [errors.get(index) or next(images) for index in range(len(files))]

    return run


def assert_as_in_pillow(decode, files):
    """Returns how many it refuses."""
    wanted = [in_pillow(data) for data in files]
    for index, (image, found) in enumerate(zip(wanted, decode(files), strict=True)):
        assert isinstance(found, str) == (image is None), (index, found)
        if image is not None:
            np.testing.assert_array_equal(found, image, f"file {index}")
    return sum(image is None for image in wanted)


def test_a_gif_gives_its_first_frame(decode):
    few = PHOTO.quantize(16)
    plain, clear = saved(few, "GIF"), saved(few, "GIF", transparency=3)
    frame = plain.index(b",\0\0\0\0")
    files = [
        plain,
        saved(PHOTO, "GIF", interlace=False, comment="words"),
        saved(PHOTO.convert("L"), "GIF"),
        saved(few, "GIF", save_all=True, append_images=[few.rotate(180)], loop=0),
        replaced(plain, 6, struct.pack("<HH", 50, 30)),  # A canvas that the frame does not fill.
        replaced(clear, 6, struct.pack("<HH", 50, 30)),
        replaced(plain, frame + 1, struct.pack("<HH", 4, 9)),  # A frame that sticks out.
        plain[:frame] + b"\0" + plain[frame:],
        *(plain[:-cut] for cut in (1, 2, 30, len(plain) - frame)),
    ]
    assert assert_as_in_pillow(decode, files) == 2
    np.testing.assert_array_equal(decode([plain], output_type="indices")[0][..., 0], few)


def test_a_damaged_gif_is_bad_if_pillow_refuses_it(decode):
    whole = saved(PHOTO.quantize(16), "GIF")
    random = np.random.default_rng(0)
    places = random.integers(whole.index(b",\0\0\0\0") + 12, len(whole), 100)
    files = [replaced(whole, place, random.bytes(2)) for place in places]
    assert 10 < assert_as_in_pillow(decode, files) < 100


def test_tiffs_of_every_layout_and_colour_model(decode):
    palette = {320: list(range(0, 48_000, 1000))}
    kinds = [
        (noise(1, 2), 0, 1, {}),
        (noise(1, 16), 1, 4, {}),
        (noise(1), 0, 8, {}),
        (noise(2), 1, 8, {338: [2]}),
        (noise(1, 16), 3, 4, palette),
        (noise(3), 2, 8, {}),
        (noise(4), 2, 8, {338: [2]}),
        (noise(4), 2, 8, {338: [1]}),  # Colours that are multiplied by alpha.
        (noise(3, 65536, np.uint16), 2, 16, {}),
        (noise(4, 65536, np.uint16), 2, 16, {338: [1]}),
        (noise(4), 5, 8, {}),
        (noise(4, 65536, np.uint16), 5, 16, {}),
        *((noise(1, 256, dtype), 1, None, {}) for dtype in (np.int16, np.int32, np.float32)),
    ]
    layouts = [{}, {"order": ">"}, {"tile": 16}, {"planar": True}]
    layouts += [{"deflate": True, **layout} for layout in layouts]
    for samples, photometric, bits, tags in kinds:
        # Pillow misreads some of the layouts, so it is given the plainest.
        wanted = in_pillow(tiff(samples, photometric, bits, tags=tags))
        files = [tiff(samples, photometric, bits, tags=tags, **layout) for layout in layouts]
        for layout, found in zip(layouts, decode(files), strict=True):
            np.testing.assert_array_equal(found, wanted, str((photometric, bits, tags, layout)))


def test_tiffs_that_pillow_converts_by_itself_or_clips(decode):
    deep = noise(1, 4096, np.uint16)
    ycbcr, twelve = decode([tiff(noise(3), 6, tags={530: [1, 1]}), tiff(deep, 1, 12)])
    np.testing.assert_array_equal(ycbcr, Image.fromarray(noise(3), "YCbCr").convert("RGB"))
    np.testing.assert_array_equal(twelve[..., :1], deep >> 4)
    files = [tiff(deep, 1, 12), tiff(deep.astype(np.int32), 1)]
    for found in decode(files, output_type="indices", dtype="uint16"):
        np.testing.assert_array_equal(found, deep)


def test_a_cielab_tiff_has_the_colours_of_its_formulas(decode):
    white_grey_and_red = np.array([[[255, 0, 0], [137, 0, 0], [138, 81, 70]]], np.uint8)
    (found,) = decode([tiff(white_grey_and_red, 8)])
    np.testing.assert_allclose(found, [[[255] * 3, [128] * 3, [255, 0, 0]]], atol=1)


def test_a_tiff_is_refused_rather_than_cut_down(decode):
    reasons = {
        "it has 3 bands": tiff(noise(3), 1, tags={338: [0, 0]}),
        "it has 2 bands": tiff(noise(2), 1, planar=True),
        "it has 13 bands": tiff(noise(13), 2),
        "the value 0.5 does not fit uint8": tiff(np.full((2, 2, 1), 0.5, np.float32), 1),
        "the value 300 does not fit uint8": tiff(np.full((2, 2, 1), 300, np.int32), 1),
        "strips are missing": tiff(noise(3), 2, tags={257: [26]}),
        "32-bit floats": tiff(noise(3, 256, np.float32), 2),
    }
    for reason, found in zip(reasons, decode(list(reasons.values())), strict=True):
        assert reason in found


def test_bitmaps_from_careless_writers(decode):
    indexed, padded = saved(PHOTO.quantize(200), "BMP"), saved(PHOTO.convert("RGBA"), "BMP")
    runs = struct.pack("<2s3I3i2H6I", b"BM", 0, 0, 62, 40, 4, 2, 1, 8, 1, 0, 0, 0, 2, 0)
    files = [
        saved(PHOTO.convert("1"), "PPM"),
        b"P1 # a comment\n3 2\n101\n0 1 1",
        b"P5 2 1 100\n" + bytes([50, 200]),
        b"P6 37 21 1023\n" + noise(3, 1024, ">u2").tobytes(),
        replaced(padded, 10, bytes(4)),
        runs + bytes(range(8)) + bytes([4, 1, 0, 0, 4, 0]),  # No end follows its last run.
        b"P4 9 2\n\0\0\0",
    ]
    assert assert_as_in_pillow(decode, files) == 1
    (offset_lacks_palette,) = decode([replaced(indexed, 10, struct.pack("<I", 54))])
    np.testing.assert_array_equal(offset_lacks_palette, in_pillow(indexed))


def test_the_end_of_a_png(decode):
    whole = saved(PHOTO, "PNG")
    pixels, text = whole[:-12], png_chunk(b"tEXt", b"Comment\0some words")
    files = [whole + b"more", whole[:-3], pixels, pixels + bytes(40), pixels + text]
    files += [pixels + text[:-9], whole[:-40], whole[:33] + text[:-1] + b"?" + whole[33:]]
    assert assert_as_in_pillow(decode, files) == 3


@pytest.mark.parametrize("options", [{}, {"progressive": True}], ids=str)
def test_a_jpeg_with_a_stray_marker_or_a_trailer(decode, options):
    whole = saved(picture(1, 64, 64), "JPEG", **options)
    scan = whole.rindex(b"\xff\xda")
    files = [
        replaced(whole, (scan + len(whole)) // 2, bytes([0xFF, code, 0, 20])) for code in range(256)
    ]
    files += [whole[:-2] + bytes(60), whole[:-2] + b"SEFT" * 20, whole + whole[:500], whole[:-50]]
    assert 200 < assert_as_in_pillow(decode, files) < 240
    corner = {"op": "crop", "crop": [2, 2], "crop_pos_x": 0, "crop_pos_y": 0}
    verdicts = [isinstance(found, str) for found in decode(files, after=corner)]
    assert verdicts == [in_pillow(data) is None for data in files]


def test_an_orientation_is_found_wherever_it_is_kept(decode):
    def exif(orientation):
        tags = Image.Exif()
        tags[0x112] = orientation
        return tags.tobytes()

    png, jpeg = saved(PHOTO, "PNG"), saved(PHOTO, "JPEG")
    element, attribute = b"<tiff:Orientation>8</tiff:Orientation>", b'<a tiff:Orientation="8"/>'
    profile = f"\nexif\n{len(exif(8)):8}\n{exif(8).hex()}\n".encode()
    chunks = [
        png_chunk(b"eXIf", exif(8)[6:]),
        png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + element),
        png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0en\0\0" + zlib.compress(attribute)),
        png_chunk(b"tEXt", b"Raw profile type exif\0" + profile),
        png_chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(profile)),
    ]
    xmp = jpeg_segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + attribute)
    files = [png[:place] + chunk + png[place:] for chunk in chunks for place in (33, -12)]
    files += [
        jpeg[:2] + xmp + jpeg[2:],
        jpeg[:2] + jpeg_segment(0xE1, b"Exif\0\0" + exif(8)) + jpeg[2:],
        saved(PHOTO, "WEBP", xmp=element),
        tiff(noise(3), 2, tags={274: [8]}),
        tiff(noise(3), 2, tags={700: element}),
    ]
    stored = decode(files, adjust_orientation=False)
    for index, found in enumerate(decode(files)):
        np.testing.assert_array_equal(found, np.rot90(stored[index]), f"file {index}")
    (exif_wins,) = decode([jpeg[:2] + xmp + jpeg_segment(0xE1, exif(1)) + jpeg[2:]])
    np.testing.assert_array_equal(exif_wins, in_pillow(jpeg))


def test_check_finds_the_damage_that_a_run_reads_past(decode, tmp_path):
    jpeg = saved(picture(1, 64, 64), "JPEG")
    damaged = [jpeg[:-200] + jpeg[-2:], saved(PHOTO, "PNG")[:-12], saved(PHOTO, "GIF")[:-2]]
    assert assert_as_in_pillow(decode, damaged) == 0
    corner = {"op": "crop", "crop": [2, 2], "crop_pos_x": 0, "crop_pos_y": 0}
    done = headrace(
        "check", decoding_pipeline(tmp_path, [jpeg, *damaged], corner), "--data", status=1
    )
    assert "3 of 4 samples are bad" in done.stderr
    assert done.stdout.count("it is damaged, though it decodes without `strict`") == 3
