import itertools
import json

import numpy as np
import pytest
from PIL import Image
from support import samples, values

from headrace import fn


@pytest.mark.parametrize("mask_first", [True, False])
def test_debug_mode_lines_a_mask_up_in_either_order(tmp_path, mask_first):
    stored = np.arange(48, dtype=np.uint8).reshape(6, 8)
    exif = Image.Exif()
    exif[0x112] = 6
    for name, options in (("photos", {"exif": exif}), ("masks", {})):
        (tmp_path / name).mkdir()
        for index in range(2):
            Image.fromarray(stored).save(tmp_path / name / f"{index}.png", **options)

    def difference(_):
        photo, mask = fn.readers.paired(file_roots=[tmp_path / "photos", tmp_path / "masks"])
        calls = [(photo, "gray"), (mask, "indices")][:: -1 if mask_first else 1]
        first, second = (fn.flip(fn.decoders.image(file, output_type=kind)) for file, kind in calls)
        return first - second

    def difference_from_array(_):
        roots = [tmp_path / "photos", tmp_path / "arrays"]
        photo, mask = fn.readers.paired(file_roots=roots, file_filters=["*.png", "*.npy"])
        calls = [
            lambda: fn.decoders.image(photo, output_type="gray"),
            lambda: fn.decoders.numpy(mask, dtype="uint8", layout="HWC"),
        ][:: -1 if mask_first else 1]
        first, second = (call() for call in calls)
        return first - second

    (tmp_path / "arrays").mkdir()
    for index in range(2):
        np.save(tmp_path / "arrays" / f"{index}.npy", stored[..., None])

    for graph, debug in itertools.product((difference, difference_from_array), (False, True)):
        found = samples(graph, count=2, batch_size=1, debug=debug)
        assert np.array_equal(found, np.zeros((2, 8, 6, 1)))


def test_debug_mode_turns_coco_with_its_photo(tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.new("L", (8, 6)).save(tmp_path / "a.png", exif=exif)
    lists = {
        "images": [{"id": id, "file_name": "a.png", "width": 8, "height": 6} for id in (0, 1)],
        "annotations": [{"image_id": id, "category_id": 1, "bbox": [0, 0, 3, 2]} for id in (0, 1)],
        "categories": [{"id": 1}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(lists))

    def doubled_boxes(_):
        file, boxes, _ = fn.readers.coco(
            file_root=tmp_path, annotations_file=tmp_path / "coco.json"
        )
        doubled = boxes * 2
        fn.decoders.image(file, preserve=True)
        return doubled

    assert values(doubled_boxes, count=2, batch_size=1) == [[[8, 0, 4, 6]]] * 2
