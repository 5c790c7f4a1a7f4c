"""The crop index changes no pixel, whatever state it is in."""

import fcntl
import json
import shutil
import subprocess

import numpy as np
import pytest
from conftest import ROOT, TRAIN, command, headrace, picture, run
from PIL import Image
from pipelines import compute

EPOCHS = ("--epochs", 4, "--batch-size", 10, "--threads", 1)


@pytest.fixture
def unindexed(monkeypatch):
    def digest(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("HEADRACE_INDEX_MEMORY_MIB", "0")
            patch.delenv("HEADRACE_INDEX_DISK_MIB", raising=False)
            summary = run(*arguments)
        assert counts(summary) == (0, 0)
        return summary["digest"]

    return digest


def counts(summary):
    return counts_in(summary["profile"])


def counts_in(profile):
    counters = [operator["counters"] for operator in profile["operators"]]
    names = ("crop_indexes_built", "crops_spliced")
    return tuple(sum(counted.get(name, 0) for counted in counters) for name in names)


def entries(cache):
    return sorted(cache.glob("crops/*/*"))


def test_the_first_epoch_leaves_it_behind(photos, unindexed, own_cache):
    assert counts(run(TRAIN, photos)) == (20, 0)
    summary = run(TRAIN, photos, *EPOCHS)
    assert counts(summary) == (20, 60)
    assert summary["digest"] == unindexed(TRAIN, photos, *EPOCHS)
    assert entries(own_cache) == []


def test_ranks_share_it_by_default(photos, own_cache, unindexed, monkeypatch):
    for rank in range(4):
        assert counts(run(TRAIN, photos, "--shard", f"{rank}/4")) == (5, 0)
    assert [entry.stat().st_mode & 0o777 for entry in entries(own_cache)] == [0o600] * 20
    flags = ("--shard", "1/4", "--epochs", 3)
    summary = run(TRAIN, photos, *flags)
    assert counts(summary) == (0, 15)
    assert summary["digest"] == unindexed(TRAIN, photos, *flags)

    monkeypatch.setenv("HEADRACE_INDEX_DISK_MIB", "0")
    assert counts(run(TRAIN, photos, "--shard", "1/4")) == (5, 0)


def test_ranks_keep_within_the_caches_limit(photos, own_cache):
    data = next(photos.glob("*/*")).read_bytes()
    for number in range(600):
        (next(photos.iterdir()) / f"copy-{number}.jpg").write_bytes(data + str(number).encode())
    run(TRAIN, photos, "--shard", "0/2", "--cache-limit-mib", 1)
    assert 100 < len(entries(own_cache)) <= 2**20 // 4096


def test_a_rank_goes_on_while_the_cache_is_locked_or_unusable(photos, own_cache, unindexed):
    flags = ("--shard", "0/2", "--epochs", 2)
    expected = unindexed(TRAIN, photos, *flags)
    own_cache.mkdir(exist_ok=True)
    with (own_cache / "tally").open("w") as tally:
        fcntl.flock(tally, fcntl.LOCK_EX)
        assert run(TRAIN, photos, *flags)["digest"] == expected
    assert entries(own_cache) == []
    assert (
        run(TRAIN, photos, *flags, "--cache-dir", own_cache / "tally" / "x")["digest"] == expected
    )


def test_cold_warm_stale_and_damaged(photos, unindexed, own_cache, monkeypatch):
    monkeypatch.setenv("HEADRACE_INDEX_DISK_MIB", "10")

    def built():
        summary = run(TRAIN, photos, *EPOCHS)
        assert summary["digest"] == unindexed(TRAIN, photos, *EPOCHS)
        return counts(summary)[0]

    assert (built(), built()) == (20, 0)
    assert counts(run(TRAIN, photos))[1] > 15

    stored = entries(own_cache)
    contents = [path.read_bytes() for path in stored]
    stored[0].write_bytes(contents[0][:-40])
    stored[1].write_bytes(contents[1][:-40] + b"\xa5" + contents[1][-39:])
    stored[2].write_bytes(b"")
    stored[3].write_bytes(contents[4])
    stored[5].write_bytes(contents[5][:8] + b"\x63" + contents[5][9:])  # A later version.
    assert built() == 5
    assert [path.read_bytes() for path in stored] == contents

    # Of the same name, size and time.
    for path in sorted(photos.glob("*/*"))[:3]:
        shutil.copy2(path, own_cache / "before")
        data = path.read_bytes()
        place = data.index(b"\xff\xdb") + 6
        path.write_bytes(data[:place] + bytes([data[place] + 9]) + data[place + 1 :])
        shutil.copystat(own_cache / "before", path)
    assert (built(), built()) == (3, 0)


def test_processes_share_the_disk(photos, unindexed, monkeypatch):
    monkeypatch.setenv("HEADRACE_INDEX_DISK_MIB", "10")
    monkeypatch.setenv("HEADRACE_INDEX_MEMORY_MIB", "0")
    words = command("run", TRAIN, f"--set=data={photos}", "--json", "--digest", *EPOCHS)
    jobs = [subprocess.Popen(words, stdout=subprocess.PIPE) for _ in range(3)]
    digests = {json.loads(job.communicate()[0])["digest"] for job in jobs}
    assert digests == {unindexed(TRAIN, photos, *EPOCHS)}
    assert counts(run(TRAIN, photos, *EPOCHS))[0] == 0


def test_jobs_on_a_node_share_it(photos, pool, unindexed):
    pool.add()
    expected = unindexed(TRAIN, photos, *EPOCHS)
    assert run(TRAIN, photos, *EPOCHS, *pool.flags)["digest"] == expected
    second = run(TRAIN, photos, *EPOCHS, *pool.flags)
    assert second["digest"] == expected
    [node] = [node for entry in second["profile"]["operators"] for node in entry["nodes"]]
    built, spliced = counts_in(node)
    assert built == 0 and spliced > 0


def test_orientations_and_optimized_tables(tmp_path, unindexed):
    (tmp_path / "turned").mkdir()
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        path = tmp_path / "turned" / f"{orientation}.jpg"
        picture(orientation, 150, 101).save(
            path, exif=exif, optimize=True, subsampling=orientation % 3
        )
    # Its table has no code for a large step in brightness, which a cut makes.
    ramp = np.repeat(np.abs(np.arange(-128, 128)), 256).reshape(256, 256).astype(np.uint8)
    Image.fromarray(ramp.T).save(tmp_path / "turned" / "ramp.jpg", optimize=True)
    flags = ("--epochs", 12, "--threads", 1)
    summary = run(TRAIN, tmp_path, *flags)
    assert summary["digest"] == unindexed(TRAIN, tmp_path, *flags)
    assert counts(summary)[0] == 9 and counts(summary)[1] > 60


def test_every_shared_jpeg(shared, unindexed, tmp_path):
    files = [
        str(path)
        for path in sorted((shared / "data").rglob("*"))
        if path.is_file() and path.read_bytes()[:2] == b"\xff\xd8"
    ]
    pipeline = tmp_path / "all.yaml"
    reader = f"files: {json.dumps(files)}"
    pipeline.write_text(TRAIN.read_text().replace('file_root: "${data}"', reader))
    flags = ("--epochs", 3, "--on-error", "skip", "--max-errors", len(files))
    summary = run(pipeline, "unused", *flags)
    assert summary["digest"] == unindexed(pipeline, "unused", *flags)
    assert counts(summary)[1] > len(files)


def test_version_1_still_opens(tmp_path, unindexed, own_cache, monkeypatch):
    fixtures = ROOT / "tests" / "fixtures" / "crop-index-v1"
    shutil.copytree(fixtures / "crops", own_cache / "crops")
    monkeypatch.setenv("HEADRACE_INDEX_DISK_MIB", "1")
    summary = run(TRAIN, fixtures / "photos", "--epochs", 8)
    assert counts(summary)[0] == 0 and counts(summary)[1] > 4
    assert summary["digest"] == unindexed(TRAIN, fixtures / "photos", "--epochs", 8)


def test_a_bad_size_is_named(photos, monkeypatch):
    monkeypatch.setenv("HEADRACE_INDEX_MEMORY_MIB", "lots")
    done = headrace("run", TRAIN, f"--set=data={photos}", status=1)
    assert "HEADRACE_INDEX_MEMORY_MIB" in done.stderr


@pytest.mark.parametrize("least, shrink", [(200, 1), (100, 2), (50, 4), (20, 8)])
def test_downscaling_equals_pillows_draft(tmp_path, least, shrink):
    path = tmp_path / "photo.jpg"
    picture(0, 333, 203).save(path)
    ops = {
        "in": {"op": "readers.file", "files": [path]},
        "it": {"op": "decoders.image", "inputs": ["in.data"], "downscale_to": least},
    }
    [[found]] = compute(ops, ["it"])
    with Image.open(path) as image:
        image.draft("RGB", (least, least))
        np.testing.assert_array_equal(found, np.asarray(image))
    assert found.shape[0] == -(-203 // shrink)
