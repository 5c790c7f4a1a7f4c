import gc
import itertools
import json
import os
import runpy
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, TRAIN, headrace, load, wait_until
from support import pipeline_of, run_script, script

import headrace as hr
from headrace import fn


def shuffled(count=10, **options):
    return hr.pipeline(lambda: fn.readers.range(count=count, random_shuffle=True), batch_size=3)(
        **options
    )


def ids(steps):
    return [int(sample) for step in steps for sample in step]


def test_each_iteration_is_the_next_epoch():
    pipeline = shuffled()
    epochs = [ids(pipeline) for _ in range(3)]
    assert len(pipeline) == 4 and len(shuffled(last_batch="drop")) == 3
    assert epochs[0] != epochs[1] and sorted(epochs[1]) == list(range(10))
    pipeline.set_epoch(1)
    abandoned = iter(pipeline)
    assert next(abandoned).epoch == 1
    assert ids(pipeline) == epochs[2]
    with pytest.raises(hr.Error, match="newer one"):
        next(abandoned)


@pytest.mark.parametrize("taken", range(5))
def test_a_state_resumes_at_any_step_with_or_without_set_epoch(taken):
    whole, first, second = shuffled(), shuffled(), shuffled(batch_size=2)
    before = ids(itertools.islice(first, taken))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    second.set_epoch(second.epoch)
    assert before + ids(second) + ids(second) == ids(whole) + ids(whole)


def test_a_stored_state_still_opens():
    pipeline = shuffled()
    pipeline.load_state_dict(json.loads((ROOT / "tests/fixtures/state-v1.json").read_text()))
    whole = shuffled()
    whole.set_epoch(1)
    assert ids(pipeline) == ids(whole)[3:]


def test_a_wrong_state_changes_nothing():
    pipeline, state = shuffled(), shuffled(seed=1).state_dict()
    for wrong in (state, {}, None, state | {"version": 2}, state | {"checkpoint": "00"}):
        with pytest.raises(hr.CheckpointError):
            pipeline.load_state_dict(wrong)
    assert ids(pipeline) == ids(shuffled())


def test_bad_options_are_named():
    with pytest.raises(TypeError, match="did you mean 'threads'"):
        hr.pipeline(num_threads=2)
    for options in (
        {"on_error": "ignore"},
        {"seed": -1},
        {"batch_size": "2"},
        {"threads": 0},
        {"shard": (2, 2)},
    ):
        with pytest.raises(hr.GraphError, match=next(iter(options))):
            ids(shuffled(**options))


def test_batches_are_shared_and_stay_valid():
    pipeline = pipeline_of(lambda x: x + np.zeros(1000), 400, memory_budget_bytes=1)
    kept = [np.from_dlpack(step) for step in pipeline]
    batch = next(iter(pipeline))
    assert np.shares_memory(batch.numpy(), np.from_dlpack(batch))
    del pipeline, batch
    gc.collect()
    assert np.concatenate(kept)[:, -1].tolist() == list(range(400))


def test_a_ragged_batch_is_a_list():
    (batch,) = pipeline_of(lambda x: fn.copy([5, 6, 7])[:x])
    assert [sample.tolist() for sample in batch.numpy()] == [[], [5], [5, 6], [5, 6, 7]]
    assert np.from_dlpack(batch.samples()[2]).tolist() == [[5, 6]]
    with pytest.raises(BufferError, match=r"\[0\] to \[3\]"):
        np.from_dlpack(batch)


def test_files_go_both_ways(photos, tmp_path):
    pipeline = hr.load(TRAIN, {"data": photos}, batch_size=7)
    images = np.concatenate([step["image"] for step in pipeline])
    assert pipeline.class_names == [f"class {index}" for index in range(4)]
    pipeline.save(tmp_path / "train.graph")
    headrace("run", tmp_path / "train.graph", "--out", tmp_path / "out")
    assert (np.stack(load(tmp_path / "out" / "image")) == images).all()
    assert (next(iter(hr.load(tmp_path / "train.graph")))["image"].numpy() == images[:7]).all()
    with pytest.raises(hr.GraphError, match="cannot hold the Python"):
        pipeline_of(lambda x: fn.python_function(x, function=abs)).save(tmp_path / "other")


def test_file_names_need_not_be_utf8(photos):
    folder = photos / os.fsdecode(b"class \xff")
    folder.mkdir()
    (folder / "bad.jpg").write_bytes(b"junk")
    with pytest.raises(hr.SampleError, match=folder.name):
        list(hr.load(TRAIN, {"data": folder}))
    pipeline = hr.load(TRAIN, {"data": photos}, on_error="skip")
    assert pipeline.class_names[-1] == folder.name
    list(pipeline)
    assert folder.name in pipeline.passed_over[20]


def test_dropping_a_pipeline_ends_its_threads_even_in_a_cycle():
    class Owner:
        def __init__(self):
            self.pipeline = pipeline_of(lambda x: fn.python_function(x, function=self.keep))

        def keep(self, value):
            return value

    def threads():
        gc.collect()
        return len(os.listdir("/proc/self/task"))

    before = threads()
    assert ids(Owner().pipeline) == [0, 1, 2, 3]
    wait_until(lambda: threads() == before)


def test_importing_does_not_import_torch():
    assert run_script("print('torch' in sys.modules)") == "False"


def test_ctrl_c_ends_a_wait_for_a_source_that_never_answers():
    text = """
        def stuck():
            print("waiting", flush=True)
            threading.Event().wait()
            yield 1
        pipeline = hr.pipeline(lambda: fn.external_source(stuck, dtype="int64", ndim=0))()
        next(iter(pipeline))"""
    with subprocess.Popen(
        script(text), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout.readline() == "waiting\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[1].endswith("KeyboardInterrupt\n")
    assert process.returncode == -signal.SIGINT


def test_a_signal_handler_can_save_the_state_and_nothing_is_lost():
    text = """
        go = threading.Event()
        def slow(index):
            if index == 1 and not go.is_set():
                os.kill(os.getpid(), signal.SIGTERM)
                go.wait()
            return index
        def save(*_):
            assert pipeline.state_dict()["epoch"] == 0
            go.set()
        signal.signal(signal.SIGTERM, save)
        define = hr.pipeline(lambda: fn.external_source(slow, count=3))
        pipeline = define(memory_budget_bytes=1, num_workers=0)
        print([int(step[0]) for step in pipeline])"""
    assert run_script(text) == "[0, 1, 2]"


def test_the_interpreter_exits_while_callbacks_and_a_consumer_run():
    text = """
        def define():
            return fn.python_function(fn.readers.range(count=10**9), function=lambda x: x + 1)
        kept = next(iter(hr.pipeline(define, batch_size=64)()))
        started = threading.Event()
        def consume():
            for _ in hr.pipeline(define, batch_size=64)():
                started.set()
        threading.Thread(target=consume, daemon=True).start()
        started.wait()
        print(kept[0])"""
    for _ in range(20):
        assert run_script(text) == "1"


def test_use_after_fork_is_an_error():
    text = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        steps = iter(hr.pipeline(lambda: fn.readers.range(count=9))())
        next(steps)
        if os.fork() == 0:
            try:
                next(steps)
            except hr.Error as error:
                print(error)
            sys.exit()
        assert os.wait()[1] == 0 and len(list(steps)) == 8"""
    assert "before a fork" in run_script(text)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/migrating.md", "docs/dali.md"]
)
def test_the_examples_in_the_docs_run(page, photos, tmp_path, monkeypatch):
    (tmp_path / "photos").symlink_to(photos)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    blocks = [
        part.split("```")[0] for part in Path(ROOT, page).read_text().split("```python\n")[1:]
    ]
    assert blocks
    (tmp_path / "example.py").write_text("\n".join(blocks))  # Conditionals need the source.
    runpy.run_path(str(tmp_path / "example.py"))
