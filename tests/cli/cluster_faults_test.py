"""Nodes that differ, lack files or are away. tests/net simulates their interleavings."""

import json
import os
import resource
import shutil
import signal
import time

import pytest
from conftest import PLUGIN, headrace, skip_if_descriptors_cannot_run_out, wait_until

COUNT = 40


def write_copy(root, text="new"):
    root.mkdir(exist_ok=True)
    (root / "list.txt").write_text("".join(f"{number}.bin {number}\n" for number in range(COUNT)))
    for number in range(COUNT):
        (root / f"{number}.bin").write_text(f"{text} {number}" + "." * (number % 5))
    return root


def write_pipeline(folder, ms=0, file_list="list.txt"):
    path = folder / "p.yaml"
    path.write_text(f"""batch_size: 4
ops:
  files: {{op: readers.file, file_list: {file_list}}}
  slow: {{op: delay, inputs: [files.data], ms: {ms}}}
  padded: {{op: pad_to_batch, inputs: [slow]}}
outputs: {{x: padded}}""")
    return path


def summary(*arguments):
    return json.loads(headrace("run", "--json", "--digest", *arguments).stdout)


def local_digest(root, *flags):
    return summary(write_pipeline(root, file_list=root / "list.txt"), *flags)["digest"]


def node_statuses(pool):
    return json.loads(headrace("status", "--json", *pool.flags).stdout)["nodes"]


def start_midway(pool, pipeline, *flags):
    checkpoint = pipeline.parent / "checkpoint"
    job = pool.start_job(pipeline, "--digest", f"--checkpoint={checkpoint}", *flags)
    wait_until(checkpoint.exists)
    return job


def finish(job):
    output, log = job.communicate()
    assert job.returncode == 0, log
    return json.loads(output), log


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [("older", 2, "different dataset"), ("old", 1, ".bin (sample ")],
)
def test_a_stale_copy_is_found_by_its_sizes_or_by_an_audit(pool, tmp_path, text, status, words):
    fresh = pool.add(data_root=write_copy(tmp_path / "fresh"))
    stale = pool.add(data_root=write_copy(tmp_path / "stale", text))
    out = tmp_path / "out"
    log = headrace("run", write_pipeline(tmp_path), f"--out={out}", *pool.flags, status=status)
    assert all(part in log.stderr for part in (words, fresh.address, stale.address))
    assert not list(out.glob("*/*"))


def test_audits_cost_their_share_and_a_step_for_each_node(pool, tmp_path):
    root = write_copy(tmp_path / "data")
    pool.add(data_root=root)
    pool.add(data_root=root)
    computed = 0
    # A loaded machine may also send a late step twice, so only the least is certain.
    for flags, least in (["--audit-share=0"], 500), ([], 505), (["--audit-share=1"], 1000):
        assert summary(write_pipeline(tmp_path), "--epochs=50", *flags, *pool.flags)["steps"] == 500
        before, computed = computed, sum(node["samples"] for node in node_statuses(pool))
        assert least <= (computed - before) / 4 < least + 50
    assert "from 0 to 1" in headrace("run", "p.yaml", "--audit-share=2", status=2).stderr


def test_a_node_that_loses_files_is_dropped_and_spoils_no_sample(pool, tmp_path):
    sound, other = write_copy(tmp_path / "sound"), write_copy(tmp_path / "other")
    for root in (sound, other):
        (root / "7.bin").unlink()
    pool.add(data_root=sound)
    lacking = pool.add(data_root=other)
    flags = ["--epochs=20", "--on-error=replace"]
    job = start_midway(pool, write_pipeline(tmp_path, ms=2), *flags)
    job.send_signal(signal.SIGSTOP)
    for number in range(0, COUNT, 2):
        (other / f"{number}.bin").unlink()
    job.send_signal(signal.SIGCONT)
    result, log = finish(job)
    assert (result["digest"], result["skipped"]) == (local_digest(sound, *flags), 20)
    assert f"dropped node {lacking.address}" in log


def test_a_node_without_descriptors_is_left_out_and_alone_is_named(pool, tmp_path):
    skip_if_descriptors_cannot_run_out()
    root = write_copy(tmp_path / "data")
    sick, sound = pool.add(data_root=root), pool.add(data_root=root)
    flags = ["--epochs=100000", "--on-error=skip", "--node-wait=1"]
    job = start_midway(pool, write_pipeline(tmp_path, ms=1), *flags)
    resource.prlimit(sick.process.pid, resource.RLIMIT_NOFILE, (0, 0))
    line = job.stderr.readline()
    assert f"dropped node {sick.address}" in line
    assert "Too many open files" in line
    sound.kill()
    log = job.communicate()[1]
    assert job.returncode == 1
    assert "Too many open files" in log.splitlines()[-1]
    assert "skipped" not in log


def test_restarts_during_one_step_blame_no_sample_and_keep_it_whole(pool, tmp_path):
    root = write_copy(tmp_path / "data")
    node = pool.add(data_root=root)
    job = pool.start_job(write_pipeline(tmp_path, ms=300), "--steps=1", "--digest")
    for _ in range(4):
        wait_until(lambda: job.poll() is not None or node_statuses(pool)[0]["steps"] > 0)
        node.kill()
        node = pool.add(listen=node.address, data_root=root)
    assert finish(job)[0]["digest"] == local_digest(root, "--steps=1")


def test_a_suspended_job_does_not_count_the_time(pool, tmp_path):
    root = write_copy(tmp_path / "data")
    node = pool.add(data_root=root)
    job = start_midway(pool, write_pipeline(tmp_path, ms=2), "--epochs=20", "--node-wait=3")
    job.send_signal(signal.SIGSTOP)
    node.kill()
    pool.add(listen=node.address, data_root=root)
    time.sleep(3.5)
    job.send_signal(signal.SIGCONT)
    assert finish(job)[0]["digest"] == local_digest(root, "--epochs=20")


def test_a_node_with_another_build_of_a_plugin_is_refused(pool, tmp_path):
    other = shutil.copy(PLUGIN, tmp_path / "other.so")
    with other.open("ab") as file:
        file.write(b"another build")
    node = pool.add("--plugin", other)
    pipeline = tmp_path / "p.yaml"
    pipeline.write_text("""ops:
  ids: {op: readers.range, count: 4}
  bytes: {op: cast, inputs: [ids], dtype: uint8}
  it: {op: my.threshold, inputs: [bytes]}
outputs: {x: it}""")
    log = headrace("run", pipeline, "--plugin", PLUGIN, *pool.flags, status=2).stderr
    assert all(part in log for part in ("different plugin", "my.threshold", node.address))


def test_ranks_share_a_listing_and_a_new_job_lists_again(pool, tmp_path):
    root = write_copy(tmp_path / "data")
    pool.add(data_root=root)
    pipeline = write_pipeline(tmp_path, ms=1)
    second = ["--shard=1/2", "--seed=5", "--batch-size=2"]
    wanted = local_digest(root, *second)
    start_midway(pool, pipeline, "--shard=0/2", "--epochs=100000")
    os.truncate(root / "list.txt", len("0.bin 0\n") * 8)
    assert summary(pipeline, *second, *pool.flags)["digest"] == wanted
    assert summary(pipeline, "--shard=0/2", *pool.flags)["samples"] == 4
