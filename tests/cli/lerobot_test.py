"""A dataset that LeRobot's package wrote, against what that package reads from it."""

import json
import shutil

import numpy as np
import pytest
import stores
from conftest import ROOT, headrace
from pipelines import assert_near, compute, numbers, pipeline_file, read, texts

FIXTURE = ROOT / "tests" / "fixtures" / "lerobot"
EXPECTED = dict(np.load(FIXTURE / "expected.npz"))
KEYS = [key for key in EXPECTED if not key.endswith("_is_pad")]
OUTPUTS = [key.replace(".", "_") for key in EXPECTED]
WINDOWS = {
    "delta_timestamps": [f"action={-2 / 30},0,{1 / 30},{5 / 30}"],
    "delta_frames": ["observation.images.top = -3, 0", "observation.images.still=0..1"],
}


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(FIXTURE / "dataset", tmp_path / "robot")


def assert_as_in_lerobot(found):
    order = numbers(found[OUTPUTS.index("index")])
    assert sorted(order) == list(range(19))
    for (key, expected), samples in zip(EXPECTED.items(), found, strict=True):
        if expected.dtype.kind == "U":
            assert texts(samples) == expected[order].tolist()
            continue
        values = np.array(samples)
        assert values.dtype == expected.dtype, key
        assert_near(values, expected[order], 1 if key.endswith(("top", "wrist", "depth")) else 0)


def test_every_value_is_lerobots(root, pool):
    pool.add()
    for flags in ([], pool.flags):
        found = read(
            "lerobot", OUTPUTS, *flags, file_root=root, keys=KEYS, random_shuffle=True, **WINDOWS
        )
        assert_as_in_lerobot(found)


def test_it_is_indexed_and_read_on_a_server(root, monkeypatch):
    reader = {"op": "readers.lerobot", "file_root": "s3://b/set", "index_root": "s3://b/ix"}
    ops = {"in": reader | {"keys": KEYS} | WINDOWS}
    with stores.serving(stores.Bucket) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        server.upload(root, "/b/set")
        headrace("index", pipeline_file(root, ops, ["in.index"]))
        assert any(key.endswith(".catalog") for key in server.objects)
        assert_as_in_lerobot(compute(ops, [f"in.{name}" for name in OUTPUTS]))


def test_some_episodes_need_only_their_own_files(root):
    (root / "videos/observation.images.depth/chunk-000/file-000.mp4").unlink()
    keys, outputs = ["index", "observation.images.depth"], ["index", "observation_images_depth"]
    found, depths = read("lerobot", outputs, file_root=root, keys=keys, episodes=[3, 1])
    assert numbers(found) == [5, 6, 7, 15, 16, 17, 18]
    assert_near(np.array(depths), EXPECTED[keys[1]][numbers(found)], 1)
    assert "file-000.mp4" in read("lerobot", outputs, file_root=root, keys=keys, status=2)


def test_mistakes_are_named(root):
    def refusal(**arguments):
        return read(
            "lerobot", ["action"], file_root=root, status=2, **{"keys": "action"} | arguments
        )

    assert "did you mean 'pose'" in refusal(keys=["action", "pos"])
    assert "lies between two frames" in refusal(delta_timestamps="action=0.01")
    assert "'pose' is not among 'keys'" in refusal(delta_frames="pose=0")
    assert "'x' is no number of frames" in refusal(delta_frames="action=0,x")
    assert "has no episode 4" in refusal(episodes=4)
    sorted((root / "data").rglob("*.parquet"))[-1].unlink()
    assert "no file under data/ has frame 0 of episode" in refusal()
    info = json.loads((root / "meta/info.json").read_text())
    (root / "meta/info.json").write_text(json.dumps(info | {"video_path": "../{video_key}.mp4"}))
    assert "leads out of the dataset" in refusal(keys=["action", "observation.images.top"])
    (root / "meta/info.json").write_text(json.dumps(info | {"codebase_version": "v2.1"}))
    assert "its version is v2.1" in refusal()


def test_a_video_that_is_too_short_gives_no_other_frame(root):
    videos = root / "videos/observation.images.depth/chunk-000"
    shutil.copy(videos / "file-001.mp4", videos / "file-000.mp4")
    message = read("lerobot", [""], file_root=root, keys="observation.images.depth", status=1)
    assert (
        "episode 0, frame 3 (sample 3)" in message and "file-000.mp4: has only 3 frames" in message
    )
