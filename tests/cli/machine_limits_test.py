import json
import os
import resource
import subprocess

import pytest
from conftest import TRAIN, command, run, skip_if_descriptors_cannot_run_out
from pipelines import pipeline_file

UNUSED_USER = 54329


def test_a_shortage_of_descriptors_drops_no_sample(photos):
    skip_if_descriptors_cannot_run_out()
    flags = ["--on-error", "skip", "--threads", 32, "--epochs", 3]
    expected = run(TRAIN, photos, *flags)["digest"]
    for limit in (5, 6, 8):
        done = subprocess.run(
            command("run", TRAIN, "--set", f"data={photos}", "--json", "--digest", *flags),
            capture_output=True,
            text=True,
            preexec_fn=lambda limit=limit: resource.setrlimit(
                resource.RLIMIT_NOFILE, (limit, limit)
            ),
        )
        if done.returncode == 0:
            assert json.loads(done.stdout)["digest"] == expected
        else:
            assert done.returncode > 0
            assert "Too many open files" in done.stderr
        assert "skipped" not in done.stderr


def test_a_limit_on_threads_is_an_error_and_never_a_signal(tmp_path):
    if os.getuid() != 0:
        pytest.skip("only root can become a user who has no other threads")
    pipeline = pipeline_file(tmp_path, {"ids": {"op": "readers.range", "count": 4}}, ["ids"])
    # It keeps the right to read, since the build and the pipeline may be in private folders.
    become = ["setpriv", f"--reuid={UNUSED_USER}"]
    become += [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
    statuses = []
    for limit in range(1, 14):
        done = subprocess.run(
            [*become, "prlimit", f"--nproc={limit}", *command("run", pipeline, "--threads", 2)],
            capture_output=True,
            text=True,
            env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"},  # Which needs a thread too.
        )
        assert done.returncode == 0 or (done.returncode == 1 and "thread" in done.stderr), limit
        statuses.append(done.returncode)
    assert (statuses[0], statuses[-1]) == (1, 0)
