"""Operators on volumes, and windows of `.npy` files."""

import io

import numpy as np
import pytest
import stores
import torch
from support import first, refusal

import headrace as hr
from headrace import fn

SCAN = np.random.default_rng(1).random((2, 5, 8, 7), np.float32)


def of_scan(op, layout="CDHW", **arguments):
    """Gives CDHW, whichever layout the operator saw."""
    order = [*map("CDHW".index, layout)]
    result = first(
        lambda _: op(fn.declare(SCAN.transpose(order).copy(), layout=layout), **arguments)
    )
    return np.transpose(result, np.argsort(order))


@pytest.mark.parametrize("layout", ["CDHW", "DHWC"])
def test_geometry_takes_volumes(layout):
    assert np.array_equal(of_scan(fn.flip, layout, depthwise=True), SCAN[:, ::-1, :, ::-1])
    assert np.array_equal(
        of_scan(fn.crop, layout, crop=[3, 4, 5], crop_pos_z=1), SCAN[:, 2:, 2:6, 1:6]
    )
    padded = of_scan(fn.pad, layout, axis_names="DHW", shape=[6, 8, 9])
    assert np.array_equal(padded, np.pad(SCAN, [(0, 0), (0, 1), (0, 0), (0, 2)]))
    turned = of_scan(fn.rotate, layout, angle=180, axis=[1, 0, 0], keep_size=True)
    np.testing.assert_allclose(turned, SCAN[:, ::-1, ::-1], atol=1e-5)
    expected = torch.nn.functional.interpolate(
        torch.from_numpy(SCAN)[None], (9, 4, 11), mode="trilinear"
    )
    np.testing.assert_allclose(
        of_scan(fn.resize, layout, size=[9, 4, 11], antialias=False), expected[0], atol=1e-5
    )


@pytest.mark.parametrize("order", ["C", "F"])
def test_any_window_of_a_file_is_numpys(tmp_path, order):
    array = np.arange(6 * 7 * 8, dtype=">i2").reshape(6, 7, 8).copy(order)
    np.save(tmp_path / "0.npy", array)

    @hr.pipeline(batch_size=200)
    def define():
        start, size = (
            fn.random.uniform(range=ends, shape=[3], dtype="int32") for ends in ((-3, 9), (1, 10))
        )
        window = {
            "roi_start": start,
            "roi_shape": size,
            "out_of_bounds_policy": "pad",
            "fill_value": -1,
        }
        return fn.readers.numpy(files=[tmp_path / "0.npy"] * 200, **window), start, size

    padded = np.pad(array, 20, constant_values=-1)
    for found, start, size in zip(*next(iter(define())), strict=True):
        assert np.array_equal(found, padded[tuple(map(slice, start + 20, start + size + 20))])


def test_a_patch_reads_only_its_window():
    volume = np.random.default_rng(2).integers(0, 9, (200, 128, 128)).astype("f4")
    np.save(file := io.BytesIO(), volume)
    with stores.serving() as server:
        server.objects["/scan.npy"] = file.getvalue()

        @hr.pipeline(batch_size=1)
        def define():
            files = [f"{server.url}/scan.npy"]
            room = fn.readers.numpy(files=files, only_shape=True) - 8
            start = fn.cast(fn.random.uniform(range=(0, 1), shape=[3]) * room, dtype="int32")
            return fn.readers.numpy(files=files, roi_start=start, roi_shape=[8, 8, 8]), start

        ((patch, start),) = [(patches[0], starts[0]) for patches, starts in define()]
        assert np.array_equal(patch, volume[tuple(map(slice, start, start + 8))])
        assert max(size for _, size in server.sent) <= volume[:8].nbytes


def test_a_window_outside_its_file_names_the_file(tmp_path):
    np.save(tmp_path / "small.npy", SCAN)
    with pytest.raises(hr.SampleError, match=r"small\.npy"):
        list(hr.pipeline(lambda: fn.readers.numpy(file_root=tmp_path, roi_shape=[1, 1, 1, 9]))())
    assert "axis" in refusal(lambda _: fn.rotate(fn.declare(SCAN, layout="CDHW"), angle=5))
