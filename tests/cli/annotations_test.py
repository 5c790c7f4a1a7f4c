"""COCO as its exporters write it, and annotations on photos that have an EXIF orientation."""

import json

import numpy as np
import pytest
from conftest import headrace
from PIL import Image, ImageOps
from pipelines import assert_near, compute, pipeline_file, read

SHAPE = np.zeros((32, 48), np.uint8)
SHAPE[6:16, 4:24] = 1
POLYGON = [4, 6, 24, 6, 24, 16, 4, 16]
BOX = [4, 6, 20, 10]
RUNS = {"size": [32, 48], "counts": [134] + [10, 22] * 19 + [10, 778]}


def coco(folder, image=(), thing=(), **lists):
    """A value of `...` leaves its field out."""

    def given(fields):
        return {key: value for key, value in fields.items() if value is not ...}

    image = {"id": 1, "file_name": "a.png", "width": 48, "height": 32, **dict(image)}
    plain = {"image_id": 1, "category_id": 1, "bbox": BOX, "segmentation": [POLYGON]}
    whole = {
        "images": [given(image)],
        "annotations": [given(plain | dict(thing))],
        "categories": [{"id": 1, "name": "x"}],
    }
    (folder / "coco.json").write_text(json.dumps(given(whole | lists)))
    return {"file_root": folder, "annotations_file": folder / "coco.json"}


def save(path, pixels, orientation=1):
    path.parent.mkdir(exist_ok=True)
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(pixels).save(path, exif=exif)


def save_turned(path, upright, orientation):
    """Returns the pixels as they are stored."""
    save(path, upright, {6: 8, 8: 6}.get(orientation, orientation))
    stored = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    save(path, stored, orientation)
    return stored


def bounds(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize(
    "changes",
    [
        {"thing": {"segmentation": RUNS}},
        {"thing": {"segmentation": RUNS, "iscrowd": 1, "bbox": []}},
        {"thing": {"segmentation": [RUNS], "iscrowd": "0", "bbox": None}},
        {"thing": {"bbox": ..., "iscrowd": None, "area": float("nan")}},
        {"thing": {"bbox": [4, 6, "20.0000", "10.0000"], "image_id": "1", "category_id": 1.0}},
        {"image": {"id": "9f-c"}, "thing": {"image_id": "9f-c"}},
        {"image": {"id": 10**30, "width": "48"}, "thing": {"image_id": 10**30}},
        {"thing": {"category_id": "cat"}, "categories": [{"id": "cat", "name": "x"}] * 2},
        {"image": {"width": None, "height": ...}},
        {"image": {"file_name": "val2017\\a.png"}},
        {"image": {"file_name": ..., "coco_url": "http://images.invalid/val2017/a.png"}},
    ],
    ids=str,
)
def test_exporters_differ_only_in_spelling(tmp_path, changes):
    for name in ("a.png", "val2017/a.png"):
        save(tmp_path / name, SHAPE)
    arguments = coco(tmp_path, **changes)
    fields = ["data", "boxes", "labels", "mask"]
    _, (boxes,), (labels,), (mask,) = read("coco", fields, fields=fields, **arguments)
    assert (boxes.tolist(), labels.tolist()) == ([BOX], [1])
    assert_near(mask[..., 0], SHAPE)
    assert read("coco", ["boxes"], **arguments)[0][0].tolist() == [BOX]


def test_compressed_run_lengths(tmp_path):
    wanted = SHAPE.copy()
    wanted[3:30, 40] = wanted[20:, 41] = wanted[:2, 42] = 1
    # As pycocotools 2.0.7 encodes that mask, and with its box.
    runs = {"size": [32, 48], "counts": "V4:f00000000000000000000000000000000000000m?a0S@CX5"}
    arguments = coco(tmp_path, thing={"segmentation": runs, "bbox": ...})
    (boxes,), (mask,) = read("coco", ["boxes", "mask"], fields=["boxes", "mask"], **arguments)
    assert boxes.tolist() == [[4, 0, 39, 32]]
    assert_near(mask[..., 0], wanted)


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"thing": {"bbox": [4, 6, "wide", 1]}}, 2, 'annotations[0].bbox: "wide" is not a number'),
        ({"thing": {"bbox": ..., "segmentation": []}}, 2, "neither a 'bbox' nor"),
        ({"thing": {"segmentation": POLYGON}}, 2, "a list of its own"),
        ({"thing": {"segmentation": {"counts": "b'5:6O'"}}}, 2, "run lengths are damaged"),
        ({"categories": ...}, 2, "avoid_class_remapping"),
        ({"categories": [{"id": 1, "name": name} for name in "xy"]}, 2, "two categories"),
        ({"thing": {"segmentation": RUNS | {"size": [48, 32]}}}, 1, "is 32x48, but its image"),
        ({"thing": {"segmentation": RUNS | {"counts": [1, 1536]}}}, 1, "cover 1537 pixels"),
        ({"image": {"width": ...}}, 1, "states no width"),
        ({"thing": {"segmentation": []}}, 0, "1 object(s) from 'mask'"),
        ({"thing": {"bbox": [4, 6, -3, 10]}}, 0, "1 object(s) whose box has no size"),
    ],
    ids=str,
)
def test_faults_and_omissions_are_named(tmp_path, changes, status, words):
    ops = {"in": {"op": "readers.coco", "fields": ["mask"], **coco(tmp_path, **changes)}}
    assert words in headrace("run", pipeline_file(tmp_path, ops, ["in"]), status=status).stderr


def decoded_coco(folder, drawn, decoder=(), **arguments):
    left, top, right, bottom = map(int, bounds(drawn))
    thing = {
        "bbox": [left, top, right - left, bottom - top],
        "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
    }
    files = coco(folder, {"width": drawn.shape[1], "height": drawn.shape[0]}, thing)
    fields = ["data", "boxes", "vertices", "mask"]
    return {
        "in": {"op": "readers.coco", "fields": fields, "ltrb": True, **files, **arguments},
        "photo": {"op": "decoders.image", "inputs": ["in.data"], **dict(decoder)},
    }


def decoded_pair(folder, drawn, decoder=(), **arguments):
    save(folder / "masks" / "a.png", drawn)
    return {
        "in": {"op": "readers.paired", "file_roots": [folder / "photos", folder / "masks"]},
        "mask": {"op": "decoders.image", "inputs": ["in.mask"], "output_type": "indices"}
        | arguments,
        "photo": {"op": "decoders.image", "inputs": ["in.image"], **dict(decoder)},
    }


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("drawn_on", ["stored", "upright"])
@pytest.mark.parametrize("turns", [True, False])
def test_annotations_line_up_with_their_photo(tmp_path, orientation, drawn_on, turns):
    stored = save_turned(tmp_path / "a.png", SHAPE, orientation)
    save(tmp_path / "photos" / "a.png", stored, orientation)
    drawn, wanted = stored if drawn_on == "stored" else SHAPE, SHAPE if turns else stored
    told = {"drawn_on": drawn_on} if orientation in (2, 3, 4) else {}
    decoder = {"adjust_orientation": turns}

    ops = decoded_coco(tmp_path, drawn, decoder, ratio=True, **told)
    found = compute(ops, ["photo", "in.mask", "in.boxes", "in.vertices"])
    (photo,), (mask,), (boxes,), (vertices,) = found
    shares = np.divide(bounds(wanted), wanted.shape[::-1] * 2)
    assert_near(photo[..., 0], wanted)
    assert_near(mask[..., 0], wanted)
    assert_near(boxes[0], shares, 1e-6)
    assert_near(np.concatenate([vertices.min(0), vertices.max(0)]), shares, 1e-6)

    _, (mask,) = compute(decoded_pair(tmp_path, drawn, decoder, **told), ["photo", "mask"])
    assert_near(mask[..., 0], wanted)


@pytest.mark.parametrize("decoded", [decoded_coco, decoded_pair])
def test_a_guess_or_a_mismatch_is_named(tmp_path, decoded):
    def outcome(orientation, drawn, status=1, **arguments):
        for name in ("a.png", "photos/a.png"):
            save(tmp_path / name, SHAPE, orientation)
        ops = decoded(tmp_path, drawn, **arguments)
        return compute(ops, ["photo", "mask" if "mask" in ops else "in.mask"], status=status)

    assert "set drawn_on" in outcome(3, SHAPE)
    assert "32x48, does not match the image, which is 48x32;" in outcome(1, SHAPE.T)
    assert "48x32 as stored and 32x48 upright" in outcome(6, SHAPE[:, :30])
    assert_near(outcome(1, SHAPE.T, 0, lines_up_with="nothing")[1][0][..., 0], SHAPE.T)


def test_other_masks_line_up_too(tmp_path, pool):
    stored = save_turned(tmp_path / "photos" / "a.png", SHAPE, 6)

    def mask_of(ops, *flags):
        return compute(ops, ["mask", "photo"], *flags)[0][0][..., 0]

    assert_near(mask_of(decoded_pair(tmp_path, stored[::2, ::2])), SHAPE[::2, 1::2])
    assert_near(mask_of(decoded_pair(tmp_path, stored, output_type="gray")), SHAPE)
    ops = decoded_pair(tmp_path, stored)
    for name in ("mask", "photo"):
        ops[f"{name}s"] = {"op": "readers.file", "file_root": tmp_path / f"{name}s"}
        ops[name]["inputs"] = [f"{name}s.data"]
    assert_near(mask_of(ops), SHAPE)
    pool.add()
    ops["photo"]["place"] = "local"
    assert_near(mask_of(ops, *pool.flags), SHAPE)


def decoded_array(folder, array, **arguments):
    (folder / "arrays").mkdir(exist_ok=True)
    np.save(folder / "arrays" / "a.npy", array)
    roots = [folder / "photos", folder / "arrays"]
    declared = {"dtype": array.dtype.name, "shape": [-1] * array.ndim}
    return {
        "in": {"op": "readers.paired", "file_roots": roots, "file_filters": ["*.png", "*.npy"]},
        "mask": {"op": "decoders.numpy", "inputs": ["in.mask"], **declared, **arguments},
        "photo": {"op": "decoders.image", "inputs": ["in.image"]},
    }


@pytest.mark.parametrize("orientation", [1, 3, 5, 6, 7, 8])
@pytest.mark.parametrize(("layout", "axis"), [("HW", None), ("HWC", 2), ("CHW", 0)])
def test_a_mask_in_an_array_lines_up(tmp_path, orientation, layout, axis):
    def as_array(pixels):
        wide = pixels.astype(np.int64) * (2**60 + 1)
        return wide if axis is None else np.stack([wide, -wide], axis)

    stored = save_turned(tmp_path / "photos" / "a.png", SHAPE, orientation)
    for drawn_on, drawn in ("stored", stored), ("upright", SHAPE):
        told = {"drawn_on": drawn_on} if orientation == 3 else {}
        ops = decoded_array(tmp_path, as_array(drawn), layout=layout, **told)
        assert np.array_equal(compute(ops, ["mask", "photo"])[0][0], as_array(SHAPE))


def test_an_array_that_cannot_be_lined_up_is_named(tmp_path):
    stored = save_turned(tmp_path / "photos" / "a.png", SHAPE, 6)
    for array, arguments, words in [
        (stored[..., None], {}, "set layout to HWC or CHW"),
        (stored, {"shape": list(stored.shape)}, "turned with its photo it holds"),
        (stored[:9], {"meaning": "mask"}, "does not match the image"),
    ]:
        ops = decoded_array(tmp_path, array, **arguments)
        assert words in compute(ops, ["mask", "photo"], status=1)
        ops["mask"]["lines_up_with"] = "nothing"
        assert np.array_equal(compute(ops, ["mask", "photo"])[0][0], array)


def test_coco_lines_up_across_run_graph(tmp_path, pool):
    pool.add()
    ops = decoded_coco(tmp_path, save_turned(tmp_path / "a.png", SHAPE, 6))
    inner = tmp_path / "inner.yaml"
    call = {"op": "run_graph", "graph": inner}

    def mask_with(outer, inner_ops, outputs):
        inner.write_text(json.dumps({"ops": inner_ops, "outputs": outputs}, default=str))
        return compute(ops | outer, ["in.mask", "photo"], *pool.flags)[0][0][..., 0]

    reads = {"in": {**call, "fetches": ["data", "mask"]}}
    assert_near(mask_with(reads, ops, {"data": "in.data", "mask": "in.mask"}), SHAPE)
    decodes = {"photo": {**call, "inputs": ["in.data"], "feeds": ["file"], "fetches": ["photo"]}}
    decoder = {
        "file": {"op": "feed", "dtype": "uint8", "ndim": 1},
        "photo": {"op": "decoders.image", "inputs": ["file"]},
    }
    assert_near(mask_with(decodes, decoder, {"photo": "photo"}), SHAPE)


def test_annotations_of_unlisted_images_are_left_out_with_a_word(tmp_path):
    save(tmp_path / "a.png", SHAPE)
    things = [{"image_id": number, "category_id": 1, "bbox": BOX} for number in (7, 1)]
    files = coco(tmp_path, annotations=things)
    ((boxes,),) = read("coco", ["boxes"], **files)
    assert boxes.tolist() == [BOX]
    pipeline = pipeline_file(tmp_path, {"in": {"op": "readers.coco", **files}}, ["in.boxes"])
    assert "1 annotation(s) whose image is not listed" in headrace("run", pipeline).stderr
    files = coco(tmp_path, annotations=things[:1])
    assert "no image has the id 7" in read("coco", ["boxes"], status=2, **files)
