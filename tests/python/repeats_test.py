"""Repeated augmentation, and draws that a whole batch shares."""

import numpy as np
from support import values

import headrace as hr
from headrace import fn


def views(photos, **options):
    @hr.pipeline(batch_size=12, **options)
    def define():
        data, label = fn.readers.file(file_root=photos, random_shuffle=True, repeats=3)
        return data, fn.random_resized_crop(fn.decoders.image(data), size=16), label

    return define()


def test_each_record_comes_three_times_with_draws_of_its_own_from_one_decode(photos):
    with views(photos) as pipeline, views(photos, debug=True) as one_by_one:
        files = []
        for (data, images, _), (_, expected, _) in zip(pipeline, one_by_one, strict=True):
            files += map(bytes, data)
            assert (
                np.array_equal(images, expected)
                and len({image.tobytes() for image in images}) == 12
            )
        assert len(set(files)) == 20 and files[::3] == files[1::3] == files[2::3]
        counts = [
            operator["counters"].get("shared_decodes", 0)
            for operator in pipeline.profile()["operators"]
        ]
        assert sum(counts) >= 40


def test_a_draw_per_batch_is_shared_within_it_and_new_in_the_next():
    drawn = np.reshape(values(lambda _: fn.random.uniform(per_batch=True), 12), (3, 4))
    assert (drawn == drawn[:, :1]).all() and len(set(drawn[:, 0])) == 3
