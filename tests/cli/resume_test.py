"""Resuming and rerunning jobs that store their samples, in --out folders and in shards."""

import json
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
from conftest import command, headrace, load, wait_until


@pytest.fixture
def numbers(tmp_path):
    path = tmp_path / "numbers.yaml"
    path.write_text("""batch_size: 2
params: {count: 9}
ops: {n: {op: readers.range, count: ${count}}}
outputs: {n: n}""")
    return path


@pytest.fixture
def rank(numbers, tmp_path):
    """Runs a rank with a checkpoint and a folder of its own."""

    def run(shard, *flags, status=0):
        name = shard.split("/")[0]
        places = ["--checkpoint", tmp_path / f"state{name}", "--out", tmp_path / f"out{name}"]
        return headrace("run", numbers, "--shard", shard, *places, *flags, status=status).stderr

    return run


def stored(tmp_path):
    return sorted(value.item() for folder in tmp_path.glob("out*/n") for value in load(folder))


@pytest.mark.parametrize("giver", [0, 1])
def test_any_ranks_checkpoint_goes_on_in_each_folder(rank, tmp_path, giver):
    for epochs in 1, 2:
        for shard in "0/2", "1/2":
            assert "warning" not in rank(shard, "--epochs", epochs)
        shutil.copy(tmp_path / f"state{giver}", tmp_path / f"state{1 - giver}")
    assert stored(tmp_path) == sorted(2 * list(range(9)))


def test_a_rank_that_was_ahead_stores_no_sample_twice_on_more_ranks(rank, tmp_path):
    rank("0/2", "--steps", 1)
    rank("1/2", "--steps", 3)
    for name in range(1, 8):
        shutil.copy(tmp_path / "state0", tmp_path / f"state{name}")
    said = [rank(f"{name}/8") for name in range(8)]
    assert "replacing samples 2 to 3" in said[1]
    assert stored(tmp_path) == list(range(9))


def test_a_folder_that_is_behind_its_checkpoint_says_so(rank, tmp_path):
    rank("0/2", "--steps", 1)
    rank("1/2", "--steps", 2)
    shutil.copy(tmp_path / "state1", tmp_path / "state0")
    assert "does not write those between" in rank("0/2")
    assert [value.item() for value in load(tmp_path / "out0" / "n")] == [0, 1, 7]


def test_a_folder_without_a_journal_resumes_but_loses_nothing(rank, tmp_path):
    for name in 0, 1:
        rank(f"{name}/2")
        (tmp_path / f"out{name}" / ".headrace-out").unlink()
    shutil.copy(tmp_path / "state1", tmp_path / "state0")
    for _ in range(2):
        assert "holds another sample" in rank("0/2", "--epochs", 2, status=1)
    rank("1/2", "--epochs", 2)
    assert stored(tmp_path) == sorted([*range(9), 2, 3, 6, 8])


def test_a_folder_is_not_shared_with_another_job_or_run(rank, numbers, tmp_path):
    rank("0/1")
    other = ["run", numbers, f"--set=count={10**9}", "--checkpoint", tmp_path / "other"]
    headrace(*other, "--steps", 1)
    assert "another job" in headrace(*other, "--out", tmp_path / "out0", status=1).stderr
    assert stored(tmp_path) == list(range(9))
    with subprocess.Popen(command(*other, "--out", tmp_path / "busy")) as process:
        try:
            wait_until((tmp_path / "busy" / "n" / "00000000.npy").exists)
            said = headrace(*other, "--out", tmp_path / "busy", status=1).stderr
        finally:
            process.kill()
    assert "another run is writing there" in said


def test_the_drafts_of_killed_runs_are_removed(rank, tmp_path):
    (tmp_path / "state0.0123abcd.tmp").touch()
    rank("0/1")
    assert list(tmp_path.glob("state*")) == [tmp_path / "state0"]


@pytest.fixture
def packing(tmp_path):
    """Writes 23 files of different lengths, each padded to its batch, into shards of 10."""
    (tmp_path / "data").mkdir()
    for number in range(23):
        (tmp_path / "data" / f"{number:02}.jpg").write_bytes(b"x" * (number + 1))
    path = tmp_path / "packing.yaml"
    path.write_text(f"""batch_size: 4
params: {{out: {tmp_path / "shards"}}}
ops:
  f: {{op: readers.file, file_root: {tmp_path / "data"}}}
  p: {{op: pad_to_batch, inputs: [f.data]}}
  w: {{op: writers.webdataset, inputs: [p], ext: [bin], path: "${{out}}", samples_per_shard: 10}}
""")
    headrace("run", path, f"--set=out={tmp_path / 'whole'}")
    return path


def shards(folder):
    return {path.name: path.read_bytes() for path in folder.glob("shard-*")}


@pytest.mark.parametrize("has_output", [False, True])
def test_a_writer_resumes_after_any_step(packing, tmp_path, has_output):
    job = ["run", packing, "--checkpoint", tmp_path / "state", "--json"]
    if has_output:
        packing.write_text(packing.read_text() + "outputs: {data: f.data}")
        job += ["--out", tmp_path / "out"]
    for _ in range(6):
        assert json.loads(headrace(*job, "--steps", 1 if has_output else 3).stdout)["steps"] <= 3
    assert shards(tmp_path / "shards") == shards(tmp_path / "whole")
    if has_output:
        assert [len(data) for data in load(tmp_path / "out" / "data")] == list(range(1, 24))


def test_a_writer_resumes_within_a_shard_at_another_batch_size(packing, tmp_path):
    packing.write_text(packing.read_text() + "outputs: {label: f.label}")
    job = ["run", packing, "--checkpoint", tmp_path / "state", "--json"]
    headrace(*job, "--steps", 4)
    assert json.loads(headrace(*job, "--batch-size", 5).stdout)["samples"] == 7
    keys = []
    for path in sorted((tmp_path / "shards").glob("shard-*")):
        with tarfile.open(path) as tar:
            keys += [int(name.split(".")[0]) for name in tar.getnames()]
    np.testing.assert_array_equal(keys, range(23))


@pytest.mark.parametrize("flag", ["--on-error=skip", "--on-error=replace", "--last-batch=drop"])
def test_a_rerun_completes_the_shards_that_lack_samples(packing, tmp_path, flag):
    file = tmp_path / "data" / "13.jpg"
    good = file.read_bytes()
    if flag.startswith("--on-error"):
        file.write_bytes(b"")
    headrace("run", packing, flag)
    short = shards(tmp_path / "shards")
    assert short != shards(tmp_path / "whole")
    assert "1 shard(s) lack samples" in headrace("run", packing, flag).stderr
    if flag.startswith("--on-error"):
        assert "13.jpg" in headrace("run", packing, status=1).stderr
    assert shards(tmp_path / "shards") == short

    file.write_bytes(good)
    headrace("run", packing)
    assert shards(tmp_path / "shards") == shards(tmp_path / "whole")
    assert "shard" not in headrace("run", packing).stderr
