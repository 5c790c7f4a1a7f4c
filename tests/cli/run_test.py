import os
import pty
import signal
import subprocess
import time

import numpy as np
import pytest
from conftest import BIN, TRAIN, command, headrace, load, run


def assert_digest_is_stable(pipeline, data, *common):
    targets = headrace("--version").stdout.split("SIMD targets:")[1].split()
    variants = [
        ["--threads", 1],
        ["--threads", 2],
        ["--threads", 7],
        ["--batch-size", 1],
        ["--batch-size", 64],
        ["--no-optimize"],
    ]
    variants += [["--simd", target] for target in targets]
    digests = {run(pipeline, data, *common, *flags)["digest"] for flags in variants}
    assert len(digests) == 1
    assert run(pipeline, data, *common, "--seed", 2)["digest"] not in digests


def test_digest_is_stable(photos):
    assert_digest_is_stable(TRAIN, photos)


def test_digest_is_stable_on_real_photos(shared):
    assert_digest_is_stable(shared / "pipelines" / "train.yaml", shared / "data" / "photos")


def test_paired_images_show_the_same_window(shared, tmp_path):
    run(shared / "pipelines" / "paired.yaml", shared / "data" / "photos", "--out", tmp_path)
    large, small = (np.array(load(tmp_path / name), float) for name in ("large", "small"))
    assert large.shape == (256, 32, 32, 3)
    assert np.abs(large - small).mean() < 3


def test_epochs_differ_and_are_counted(photos, tmp_path):
    checkpoint = ["--checkpoint", tmp_path / "state"]
    first = run(TRAIN, photos, *checkpoint)
    rest = run(TRAIN, photos, *checkpoint, "--epochs", 2)
    assert first["digest"] != rest["digest"]
    assert run(TRAIN, photos, *checkpoint, "--epochs", 2)["samples"] == 0
    whole = run(TRAIN, photos, "--epochs", 3)
    assert [epoch["samples"] for epoch in whole["epochs"]] == [20, 20, 20]
    assert sum(epoch["seconds"] for epoch in whole["epochs"]) == pytest.approx(whole["seconds"])


@pytest.mark.parametrize("kill", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_resumes_into_the_same_files(photos, tmp_path, kill):
    job = ["--batch-size", 3, "--epochs", 10, "--threads", 1]
    run(TRAIN, photos, *job, "--out", tmp_path / "whole")
    job += ["--checkpoint", tmp_path / "state", "--out", tmp_path / "pieces"]
    with subprocess.Popen(
        command("run", TRAIN, f"--set=data={photos}", *job, "--epochs", 10**6)
    ) as process:
        while not (tmp_path / "pieces" / "label" / "00000007.npy").exists():
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(kill)
    assert process.returncode == (-kill if kill == signal.SIGKILL else 128 + kill)
    run(TRAIN, photos, *job)
    whole = load(tmp_path / "whole" / "image")
    np.testing.assert_array_equal(load(tmp_path / "pieces" / "image")[: len(whole)], whole)


def test_a_checkpoint_follows_a_moved_dataset_but_not_a_changed_one(photos, tmp_path):
    job = ["--checkpoint", tmp_path / "state", "--batch-size", 4]
    run(TRAIN, photos, *job, "--steps", 1)
    moved = photos.rename(tmp_path / "moved")
    assert run(TRAIN, moved, *job, "--steps", 1)["samples"] == 4
    before = (tmp_path / "state").read_bytes()
    (moved / "class 0" / "00.jpg").rename(moved / "class 0" / "renamed.jpg")
    assert (
        "the dataset changed"
        in headrace("run", TRAIN, f"--set=data={moved}", *job, status=1).stderr
    )
    assert (tmp_path / "state").read_bytes() == before


def test_other_files_are_never_overwritten(photos, tmp_path):
    job = ["run", TRAIN, f"--set=data={photos}"]
    (tmp_path / "notes").write_text("mine")
    assert (
        "not a Headrace checkpoint"
        in headrace(*job, "--checkpoint", tmp_path / "notes", status=1).stderr
    )
    headrace(*job, "--out", tmp_path)
    assert "already holds samples" in headrace(*job, "--out", tmp_path, status=1).stderr


def test_bad_files_under_each_policy(photos):
    good = (photos / "class 0" / "00.jpg").read_bytes()
    (photos / "class 0" / "cut.jpg").write_bytes(good[:-40])
    (photos / "class 1" / "empty.jpg").touch()
    (photos / "class 2" / "gone.jpg").symlink_to("nowhere")
    (photos / "class 3" / os.fsdecode(b"text\xe9\n.jpg")).write_text("404")
    assert ".jpg (sample" in headrace("run", TRAIN, f"--set=data={photos}", status=1).stderr
    for policy, samples in [("skip", 20), ("replace", 24)]:
        summary = run(TRAIN, photos, "--on-error", policy)
        assert (summary["samples"], summary["skipped"], len(summary["bad_samples"])) == (
            samples,
            4,
            4,
        )
        assert (
            run(TRAIN, photos, "--on-error", policy, "--no-optimize", "--batch-size", 3)["digest"]
            == summary["digest"]
        )
    listing = headrace("run", TRAIN, f"--set=data={photos}", "--on-error", "skip").stderr
    assert len(listing.splitlines()) == 4
    assert "cut.jpg" in listing


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--threads 0", "from 1 to 1024"),
        ("--seed -1", "whole number"),
        ("--batch-size 1e3", "whole number"),
        ("--shard 3", "RANK/WORLD"),
        ("--shard 2/2", "does not exist"),
        ("--shard 0/3 --batch-size 1", "choose 'pad' or 'drop'"),
        ("--last-batch drop", "leaves nothing"),
        ("--on-error skipp", "did you mean 'skip'"),
        ("--set data", "NAME=VALUE"),
    ],
)
def test_bad_flags(photos, flags, message):
    assert (
        message in headrace("run", TRAIN, f"--set=data={photos}", *flags.split(), status=2).stderr
    )


def test_progress_bar_shows_only_on_a_terminal(photos):
    job = ["run", TRAIN, f"--set=data={photos}"]
    assert headrace(*job).stderr == ""
    reader, terminal = pty.openpty()
    subprocess.run(command(*job), stderr=terminal, check=True)
    assert b"epoch 1/1  [####" in os.read(reader, 1000)


def test_embedding_example(photos):
    lines = subprocess.check_output([BIN / "example-embed", photos], text=True).splitlines()
    assert [line.split(", first")[0] for line in lines] == [
        f"epoch {n}: [20, 224, 224, 3]" for n in (0, 1)
    ]
