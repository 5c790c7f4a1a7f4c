"""Python in worker processes, under a pipeline and under a DataLoader."""

import functools
import hashlib
import itertools
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import plain_datasets
import pytest
import torch
from conftest import wait_until
from plain_datasets import Drawing, Fatal, Processes
from support import pipeline_of, run_script, script

import headrace as hr
from headrace import fn
from headrace._workers import by_name
from headrace.torch import DataLoader, Loader


def as_pipeline(dataset, workers=2, place=None, **options):
    def define():
        return fn.external_source(dataset, random_shuffle=True, place=place)

    return Loader(hr.pipeline(define, batch_size=4, seed=3)(num_workers=workers, **options))


def as_data_loader(dataset, workers=2, place=None, **options):
    torch.manual_seed(3)
    return DataLoader(dataset, 4, shuffle=True, num_workers=workers, **options)


both_loaders = pytest.mark.parametrize("make", [as_pipeline, as_data_loader])


def digest(*epochs):
    parts = [part.numpy().tobytes() for epoch in epochs for batch in epoch for part in batch]
    return hashlib.sha256(b"".join(parts)).hexdigest()


def two_epochs(loader):
    return digest(loader, loader)


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def python_nodes(pool, monkeypatch):
    folders = [
        str(Path(module.__file__).parents[up]) for module, up in [(hr, 1), (plain_datasets, 0)]
    ]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(folders))

    def start(*modules):
        return pool.add(f"--python={sys.executable}", *(f"--python-module={m}" for m in modules))

    return start, {"place": "python", "nodes": f"@{pool.node_list}", "key_file": pool.key_file}


@both_loaders
def test_a_dataset_gives_one_digest(make, tmp_path):
    expected = two_epochs(make(Drawing(), 1))
    assert two_epochs(make(Drawing(), 2)) == two_epochs(make(Drawing(), 5)) == expected
    here = {"workers": 0} if make is as_data_loader else {"debug": True}
    assert two_epochs(make(Drawing(), **here)) == expected

    for life in "ab":
        (tmp_path / life).touch()
    assert two_epochs(make(Fatal(lives=tmp_path))) == expected and not any(tmp_path.iterdir())

    first = make(Drawing())
    before = list(itertools.islice(first, 3))
    state = first.state_dict()
    second = make(Drawing(), 5)
    second.load_state_dict(state)
    assert digest(before, second, second) == expected


@both_loaders
def test_two_nodes_give_that_digest_too(make, python_nodes):
    start, options = python_nodes
    nodes = [start("plain_datasets") for _ in range(2)]
    dataset = Drawing()
    dataset.table = torch.ones(2, dtype=torch.bfloat16)  # So that the nodes import PyTorch.
    expected = two_epochs(make(dataset))
    with make(dataset, audit_share=0.5, **options) as loader:
        assert two_epochs(loader) == expected
        (part,) = (entry for entry in loader.profile()["operators"] if entry.get("nodes"))
        assert len(part["nodes"]) == 2
        dataset.stage = 1
        nodes[0].kill()
        assert all(index >= 1000 for batch in loader for index in batch[0])


@both_loaders
def test_a_node_runs_only_the_modules_that_it_allows(make, python_nodes):
    start, options = python_nodes
    node = start()
    with pytest.raises(hr.Error, match="label 'python'"):
        list(make(Drawing(), node_wait=1, **options))
    node.kill()
    start("plain_data")
    with pytest.raises(hr.Error, match=r"plain_datasets\.Drawing.*--python-module plain_datasets"):
        list(make(Drawing(), **options))

    class Local(Drawing):
        pass

    with pytest.raises(hr.GraphError, match="must be defined in a module"):
        list(make(Local(), **options))


def test_a_pickle_can_name_only_what_an_allowed_module_defines(monkeypatch):
    def naming(module, name):
        return b"\x80\x04" + f"c{module}\n{name}\n.".encode()

    monkeypatch.setattr(by_name, "_modules", ["plain_datasets"])
    assert by_name.loads(naming("plain_datasets", "doubled"))(2) == 4
    assert by_name.loads(by_name.dumps(Drawing(3).__len__))() == 3
    imported = ["os", "os.getpid", "Path", "doubled.__globals__", "Drawing.__subclasses__"]
    refused = [naming("plain_datasets", name) for name in imported]
    refused += [naming("os", "getpid"), naming("builtins", "eval"), pickle.dumps(Path().exists)]
    for data in refused:
        with pytest.raises(hr.Error, match="does not allow"):
            by_name.loads(data)


@both_loaders
def test_spawned_workers_give_the_same(make):
    expected = digest(make(Drawing(), 1))
    dataset = Drawing()
    dataset.table = torch.ones(2)
    assert digest(make(dataset, 1, multiprocessing_context="spawn")) == expected


@both_loaders
@pytest.mark.parametrize("start", ["fork", "forkserver"])
def test_a_sample_that_keeps_killing_workers_is_named(make, start):
    multiprocessing.set_forkserver_preload(["headrace.torch"])  # So that workers start quickly.
    make = functools.partial(make, multiprocessing_context=start)
    with pytest.raises(hr.SampleError, match=r"sample 5: 3 workers died on it.*signal 11"):
        list(make(Fatal(signal.SIGSEGV)))
    loader = make(Fatal(signal.SIGSEGV), on_error="skip")
    assert sorted(int(index) for batch in loader for index in batch[0]) == [
        *range(5),
        *range(6, 23),
    ]
    with pytest.raises(hr.MachineError, match=r"sample 5: .*memory runs out"):
        list(make(Fatal(signal.SIGKILL), on_error="skip"))


def test_workers_that_cannot_start_end_the_pass():
    loader = DataLoader(range(4), num_workers=1, worker_init_fn=os._exit)
    with pytest.raises(hr.MachineError, match=r"died while starting.*exited with status 0"):
        list(loader)


@both_loaders
def test_workers_end_with_their_epoch_or_their_loader(make):
    def workers(batches):
        found = {int(process) for batch in batches for process in batch[0]}
        assert found and os.getpid() not in found
        return found

    loader = make(Processes())
    assert not any(map(is_running, workers(loader)))
    left = workers(itertools.islice(loader, 2))
    del loader
    assert not any(map(is_running, left))


@pytest.mark.parametrize("kind", ["pipeline", "DataLoader"])
def test_workers_do_not_outlive_a_killed_trainer(kind):
    text = f"""
        import ctypes
        def stuck(index):
            if index > 0:
                print(os.getpid(), flush=True)
                ctypes.PyDLL(None).sleep(1000)  # It keeps the GIL.
            return index
        if {kind!r} == "pipeline":
            list(hr.pipeline(lambda: fn.external_source(stuck, count=9))(num_workers=1))
        list(hr.torch.DataLoader(range(9), num_workers=1, collate_fn=lambda b: stuck(b[0])))"""
    with subprocess.Popen(script(text), stdout=subprocess.PIPE, text=True) as trainer:
        worker = int(trainer.stdout.readline())
        trainer.kill()
        wait_until(lambda: not is_running(worker))


def test_a_shortage_of_shared_memory_is_said_plainly():
    text = """
        import resource, numpy as np
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        def large(_):
            return np.zeros(4 << 20, np.uint8)
        source = hr.pipeline(lambda: fn.external_source(large, count=2), on_error="skip")()
        for loader in (source, hr.torch.DataLoader([0], num_workers=1, collate_fn=large)):
            try:
                list(loader)
            except hr.MachineError as error:
                print("shared memory is short: cannot get 4.2 MB" in str(error))"""
    assert run_script(text) == "True\nTrue"


class Large(Drawing):
    def __getitem__(self, index):
        return np.full(300_000, index % 251, np.uint8), np.full(5000, index % 251, np.uint8)


@both_loaders
def test_kept_batches_stay_intact_and_hold_no_descriptors(make):
    def shared_files():
        return Path("/proc/self/maps").read_text().count("memfd:headrace")

    descriptors, mappings = len(os.listdir("/proc/self/fd")), shared_files()
    with make(Large(400), 1) as loader:
        small = [batch[1] for batch in loader]
        assert shared_files() < mappings + 20
        kept = list(loader)
        assert len(os.listdir("/proc/self/fd")) < descriptors + 40
    assert all(torch.equal(large[:, :5000], part) for large, part in kept)
    assert sorted(torch.cat(small)[:, -1].tolist()) == sorted(index % 251 for index in range(400))


@both_loaders
def test_the_trainers_generators_are_not_touched(make):
    def draws_after(loader):
        random.seed(1), np.random.seed(1)
        steps = iter(loader)
        next(steps)
        torch.manual_seed(1)
        list(steps)
        return random.random(), np.random.rand(), torch.rand(1).item()

    here = {"workers": 0} if make is as_data_loader else {"debug": True}
    expected = draws_after([0])
    assert draws_after(make(Drawing())) == draws_after(make(Drawing(), **here)) == expected


class Records:
    def __init__(self, path):
        self.path, self.file = path, None

    def __len__(self):
        return 64

    def __getitem__(self, index):
        self.file = self.file or open(self.path, "rb", buffering=0)  # noqa: SIM115
        self.file.seek(index)
        time.sleep(0.001)
        return self.file.read(1)[0], index


def test_no_two_workers_share_a_file_that_is_opened_lazily(tmp_path):
    (tmp_path / "records").write_bytes(bytes(range(64)))
    dataset = Records(tmp_path / "records")
    assert all(torch.equal(*batch) for batch in as_pipeline(dataset, 3)) and dataset.file is None


@both_loaders
def test_no_two_workers_share_a_file_that_is_open_already(make, tmp_path):
    (tmp_path / "records").write_bytes(bytes(range(64)))
    dataset = Records(tmp_path / "records")
    with open(dataset.path, "rb", buffering=0) as dataset.file:
        assert all(torch.equal(*batch) for batch in make(dataset, 3)) and dataset.file.tell() == 0


class OwnGenerators(Drawing):
    of_class = np.random.RandomState(0)

    def __init__(self):
        super().__init__()
        self.held = {
            "numpy": np.random.default_rng(0),
            "others": [random.Random(0), torch.Generator()],
        }

    def __getitem__(self, index):
        python, of_torch = self.held["others"]
        draws = [self.of_class.rand(), self.held["numpy"].random(), python.random()]
        return index, [*draws, torch.rand(1, dtype=torch.float64, generator=of_torch).item()]


def test_a_sources_own_generators_are_seeded_too():
    loader = as_pipeline(OwnGenerators())
    assert len(torch.cat([draws for _, draws in [*loader, *loader]]).unique()) == 2 * 23 * 4
    here = OwnGenerators()
    assert two_epochs(as_pipeline(OwnGenerators(), 3)) == two_epochs(as_pipeline(here, debug=True))


@both_loaders
def test_a_batch_stays_intact_for_a_forked_child(make):
    steps = iter(make(Large(100), 1))
    large, small = (part.numpy() for part in next(steps))
    expected, (readable, writable) = small[:, 0].tolist(), os.pipe()
    if (child := os.fork()) == 0:
        os.read(readable, 1)
        os._exit(large[:, 0].tolist() != expected)
    del large, small
    for _ in steps:
        pass
    os.write(writable, b"x")
    assert os.waitpid(child, 0)[1] == 0


def test_a_function_may_reuse_its_array_and_keep_its_input():
    buffer, kept = np.zeros(100_000, np.int64), []

    def function(value):
        kept.append(value)
        buffer[:] = sum(kept)
        return buffer

    pipeline = pipeline_of(
        lambda x: fn.python_function(x, function=function, ndim=1), 8, num_workers=1
    )
    assert [int(sample[-1]) for step in pipeline for sample in step] == [0, 1, 3, 6, 10, 15, 21, 28]


def test_threads_are_a_choice():
    def process_of(keywords, **options):
        def define(x):
            return fn.python_function(x, function=lambda _: os.getpid(), **keywords)

        return int(next(iter(pipeline_of(define, **options)))[0])

    assert process_of({"use_threads": True}) == process_of({}, num_workers=0) == os.getpid()
    assert process_of({}) != os.getpid()
