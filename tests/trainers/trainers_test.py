"""Lightning, Accelerate and transformers' Trainer, on one rank and on two."""

import itertools
import json
import os
import random
import runpy
import socket
import subprocess
import sys

import pytest
import torch
import training
from accelerate import Accelerator
from conftest import ROOT
from support import run_script
from torch.utils import data
from training import EPOCHS, FRAMEWORKS, LOADERS, SIZE, joined

import headrace as hr
from headrace import fn
from headrace.torch import DataLoader, Loader

pytestmark = pytest.mark.filterwarnings("ignore")


def epochs_of(trained):
    """The samples of each epoch, each as its index and its draw."""
    steps = len(trained) // EPOCHS
    samples = [list(zip(*batch, strict=True)) for batch in trained]
    return [joined(samples[start : start + steps]) for start in range(0, len(trained), steps)]


def check_training(ranks):
    """Each epoch has all samples, padded by less than a step, with its own order and draws."""
    assert {len(trained) for trained in ranks} == {EPOCHS * 6 // len(ranks)}
    epochs = [joined(shares) for shares in zip(*map(epochs_of, ranks), strict=True)]
    orders = [tuple(index for index, _ in epoch) for epoch in epochs]
    assert all(set(order) == set(range(SIZE)) and len(order) < SIZE + 4 for order in orders)
    assert len(set(orders)) == EPOCHS and len({draw for _, draw in joined(epochs)}) >= EPOCHS * SIZE


def check_resumes(found, ranks):
    steps = 6 // ranks
    for step, resumed in zip([1, steps + 2, 2 * steps, 2 * steps], found["resumed"], strict=False):
        assert resumed == found["trained"][step:], step


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("loader", LOADERS)
def test_one_rank_trains_resumes_and_evaluates(framework, loader, tmp_path):
    found = training.record(framework, loader, tmp_path)
    check_training([found["trained"]])
    check_resumes(found, 1)
    assert found["evaluated"] == list(range(SIZE))


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "GROUP_RANK": "0",
        "OMP_NUM_THREADS": "1",
    }
    ranks = [
        subprocess.Popen(
            [sys.executable, "-Wignore", training.__file__, folder],
            env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank},
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(timeout=600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    return [json.loads((folder / f"rank {rank}.json").read_text()) for rank in "01"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("loader", ["DataLoader", "Loader"])
def test_two_ranks_train_resume_and_count_each_sample_once(two_ranks, framework, loader):
    ranks = [rank[f"{framework}, {loader}"] for rank in two_ranks]
    check_training([found["trained"] for found in ranks])
    for found in ranks:
        check_resumes(found, 2)
    shares = ranks if framework == "lightning" else ranks[:1]  # The others gather.
    assert sorted(joined(found["evaluated"] for found in shares)) == list(range(SIZE))


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_distributed_sampler_is_not_shared_out_again(two_ranks, framework):
    check_training([rank[f"{framework}, own sampler"] for rank in two_ranks])


@pytest.mark.parametrize("loader", LOADERS)
def test_lightning_reloads_and_predicts(loader, tmp_path):
    make = LOADERS[loader]
    check_training(
        [training.with_lightning(make, tmp_path, reload_dataloaders_every_n_epochs=1)[0]]
    )
    trainer = training.lightning_trainer(enable_checkpointing=False)
    assert torch.cat(trainer.predict(training.Module(make), make(False))).tolist() == [*range(SIZE)]


def unsized_samples():
    yield from ({"labels": index, "draw": 0.0} for index in range(SIZE))


class Stream(data.IterableDataset):
    __iter__ = staticmethod(unsized_samples)


@pytest.mark.parametrize(
    "make",
    [
        lambda _: DataLoader(Stream(), 4, num_workers=1),
        lambda _: Loader(hr.pipeline(lambda: fn.external_source(unsized_samples), batch_size=4)()),
    ],
)
@pytest.mark.parametrize("step", [2, 6])
def test_lightning_resumes_streams_without_a_length(make, step, tmp_path):
    whole, _ = training.with_lightning(make, tmp_path)
    resumed, _ = training.with_lightning(make, tmp_path, step)
    assert len(resumed) == 18 - step and resumed[: 6 - step] == whole[step:6]


class SizedStream(data.IterableDataset):
    def __len__(self):
        return SIZE

    def __iter__(self):
        return ({"labels": index, "draw": 0.0} for index in random.sample(range(SIZE), SIZE))


class PythonsOrder(data.Sampler):
    def __len__(self):
        return SIZE

    def __iter__(self):
        return iter(random.sample(range(SIZE), SIZE))


WITHOUT_EPOCHS = {
    "stream": lambda: {"dataset": SizedStream()},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler([1] * SIZE, SIZE), "num_workers": 1},
    "generator": lambda: {"sampler": data.SubsetRandomSampler(range(SIZE), torch.Generator())},
    "python": lambda: {"sampler": PythonsOrder()},
}


@pytest.mark.parametrize("kind", WITHOUT_EPOCHS)
@pytest.mark.parametrize("steps", [6, 4])
def test_lightning_resumes_orders_that_know_no_epoch(kind, steps, tmp_path):
    def make(_):
        return DataLoader(
            **{"dataset": training.Numbers(), "batch_size": 4} | WITHOUT_EPOCHS[kind]()
        )

    def trained(*checkpoint, **options):
        random.seed(0)
        options |= {"limit_train_batches": steps, "limit_val_batches": 0}
        return training.with_lightning(make, tmp_path, *checkpoint, **options)[0]

    whole = trained()
    assert len({str(whole[start][0]) for start in range(0, len(whole), steps)}) == EPOCHS
    for step in (2, steps - 1, steps, steps + 1):
        assert trained(step) == whole[step:], step
    trained(at_ends=True)
    assert trained(f"{steps}end", at_ends=True) == whole[steps:]


@pytest.mark.parametrize("loader", LOADERS)
def test_accelerate_never_repeats_an_epoch_that_was_left(loader):
    prepared = Accelerator(cpu=True).prepare(LOADERS[loader](True))
    orders = [
        [batch["labels"].tolist() for batch in itertools.islice(prepared, steps)][:2]
        for steps in (2, 2, None, None)
    ]
    assert all(one != other for one, other in itertools.combinations(orders, 2))


def test_accelerate_leaves_other_loaders_alone_and_may_be_imported_late():
    text = """
        import torch
        ours = hr.torch.DataLoader([1], on_error="skip")
        theirs = torch.utils.data.DataLoader([1], timeout=ours.timeout)
        from accelerate import Accelerator
        ours, theirs = Accelerator(cpu=True).prepare(ours, theirs)
        print(ours.on_error, type(theirs.base_dataloader) is torch.utils.data.DataLoader)"""
    assert run_script(text) == "skip True"


def test_accelerates_checkpoint_of_version_1_resumes(tmp_path):
    stored = json.loads((ROOT / "tests/fixtures/accelerate-loaders-v1.json").read_text())
    training.with_accelerate(LOADERS["DataLoader"], tmp_path)
    (tmp_path / "8" / "headrace_loaders.json").write_text(json.dumps(stored["file"]))
    resumed, _ = training.with_accelerate(LOADERS["DataLoader"], tmp_path, 8)
    assert [labels for labels, _ in resumed] == stored["rest"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_example_trains_and_resumes(framework, photos, tmp_path, monkeypatch, capsys):
    def run(epochs):
        path = ROOT / "examples" / f"train_{framework}.py"
        words = [path, photos, tmp_path / "saved", f"--epochs={epochs}", "--batch-size=8"]
        monkeypatch.setattr(sys, "argv", list(map(str, words)))
        monkeypatch.syspath_prepend(path.parent)
        runpy.run_path(str(path), run_name="__main__")
        return capsys.readouterr().out.splitlines()[-1]

    assert run(1) == "3 steps in all, 3 in this run"
    assert run(3) == "9 steps in all, 6 in this run"


def test_the_examples_in_the_docs_run(photos, tmp_path, monkeypatch):
    (tmp_path / "photos").symlink_to(photos)
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "dataloader.md").read_text()
    blocks = [part.split("```")[0] for part in page.split("```python\n")[1:]]
    names = {"__name__": "example"}
    exec(compile("\n".join(blocks), "dataloader.md", "exec"), names)
    assert names["loader"].explain() in page


def test_the_first_ten_minutes_run(photos, tmp_path, monkeypatch, capsys):
    (tmp_path / "photos").symlink_to(photos)
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "start.md").read_text()
    exec("\n".join(part.split("```")[0] for part in page.split("```python\n")[1:]), {})
    printed = capsys.readouterr().out
    assert printed.count("samples/s") >= 2 and "Native" in printed and "Python, in" not in printed
