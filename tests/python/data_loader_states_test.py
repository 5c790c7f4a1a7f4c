"""Saving and resuming a DataLoader."""

import itertools
import json
import random

import numpy as np
import pytest
import torch
from conftest import ROOT
from data_loader_test import Streamed, plain
from plain_datasets import Drawing
from torch.utils import data

import headrace as hr
from headrace.torch import DataLoader


class Buckets:
    """A batch sampler of a user's, with batches of any size."""

    def __iter__(self):
        order = np.random.permutation(23).tolist()
        cuts = [0, *sorted(random.sample(range(1, 23), 5)), 23]
        return iter([order[start:end] for start, end in itertools.pairwise(cuts)])


class Counting:
    """A sampler with a state of its own."""

    passes = 0

    def __iter__(self):
        self.passes += 1
        return iter(random.Random(self.passes).sample(range(23), 23))

    def state_dict(self):
        return {"passes": self.passes}

    def load_state_dict(self, state):
        self.passes = state["passes"]


KINDS = {
    "in order": lambda: {"batch_size": 4},
    "shuffled": lambda: {"batch_size": 4, "shuffle": True},
    "unbatched": lambda: {"batch_size": None, "shuffle": True},
    "generator": lambda: {"batch_size": 4, "shuffle": True, "generator": torch.Generator()},
    "weighted": lambda: {"batch_size": 4, "sampler": data.WeightedRandomSampler([1] * 23, 23)},
    "distributed": lambda: {"batch_size": 2, "sampler": data.DistributedSampler(range(23), 2, 1)},
    "stateful": lambda: {"batch_size": 4, "sampler": Counting()},
    "buckets": lambda: {"batch_sampler": Buckets()},
    "persistent": lambda: {"batch_size": 4, "shuffle": True, "persistent_workers": True},
    "iterable": lambda: {"batch_size": 2, "dataset": Streamed(12, lambda n: (n, torch.rand(1)))},
}


def made(kind, workers=2):
    torch.manual_seed(7)
    random.seed(7)
    np.random.seed(7)
    return DataLoader(**{"dataset": Drawing(), "num_workers": workers} | KINDS[kind]())


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("steps", [0, 1, 4, None])
def test_a_resumed_loader_gives_the_rest_and_the_next_epoch(kind, steps):
    whole = made(kind)
    expected = plain([*whole, *whole, *whole])
    first = made(kind)
    before = [*first, *itertools.islice(first, steps)] if steps != 0 else [*first]
    state = saved(first)
    second = made(kind, 2 if kind in ("iterable", "persistent") else 0)
    second.load_state_dict(state)
    assert saved(second) == state
    after = [*second] if steps is None else [*second, *second]
    assert plain(before + after) == expected


def test_a_restored_generator_is_followed():
    def train(loader, steps=None):
        return [(batch, torch.rand(1)) for batch in itertools.islice(loader, steps)]

    whole = made("shuffled")
    expected = plain(train(whole) + train(whole))
    first = made("shuffled")
    before, state, generator = train(first, 2), saved(first), torch.get_rng_state()
    second = made("shuffled")
    second.load_state_dict(state)
    torch.set_rng_state(generator)
    assert plain(before + train(second) + train(second)) == expected


def test_a_stream_without_workers_resumes_whatever_the_trainer_draws():
    def loader(workers):
        torch.manual_seed(7)
        dataset = Streamed(12, lambda _: (random.random(), np.random.rand(), torch.rand(1)))
        return DataLoader(dataset, 2, num_workers=workers)

    first, before = loader(0), []
    for batch in itertools.islice(first, 3):
        before.append(batch)
        random.random(), np.random.rand(), torch.rand(1)
    second = loader(0)
    second.load_state_dict(saved(first))
    assert plain([*before, *second]) == plain(list(loader(1)))


def test_a_rest_of_one_batch_is_given_once():
    first, second = made("weighted"), made("weighted")
    list(itertools.islice(first, len(first) - 1))
    second.load_state_dict(saved(first))
    next(iter(second))
    assert len(list(second)) == len(second)


def test_a_sampler_that_cannot_be_replayed_is_reported():
    def loader(seed):
        return DataLoader(Drawing(), 4, sampler=random.Random(seed).sample(range(23), 23))

    first, second = loader(1), loader(2)
    next(iter(first))
    second.load_state_dict(saved(first))
    with pytest.warns(RuntimeWarning, match="does not repeat the order"):
        assert len(list(second)) == 5


def ranks(world, batch_size):
    for rank in range(world):
        torch.manual_seed(7)
        sampler = data.DistributedSampler(range(24), world, rank) if world > 1 else None
        yield DataLoader(Drawing(24), batch_size, shuffle=world == 1, sampler=sampler)


def samples(loader, steps=None):
    batches = itertools.islice(loader, steps)
    return [
        pair for batch in batches for pair in zip(*(part.tolist() for part in batch), strict=True)
    ]


@pytest.mark.parametrize(("before", "after"), [(2, 2), (2, 3), (3, 1), (1, 2), (2, 4)])
def test_any_ranks_share_the_rest_with_the_same_draws(before, after):
    expected = sorted(sample for loader in ranks(before, 2) for sample in samples(loader))
    found = []
    for loader in ranks(before, 2):
        found += samples(loader, 6 // before)
        state = saved(loader)
    for loader in ranks(after, 5):
        loader.load_state_dict(state)
        found += samples(loader)
    assert sorted(found) == expected


def test_ranks_with_orders_of_their_own_keep_them(monkeypatch):
    first = made("weighted")
    steps = iter(first)
    next(steps)
    state = saved(first)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    other = made("weighted")
    torch.manual_seed(8)
    other.load_state_dict(state)
    rest, others = samples(steps), samples(other)
    assert len(rest) == len(others) and [index for index, _ in rest] != [i for i, _ in others]


def test_a_peek_keeps_a_loaded_state_and_another_epoch_drops_it():
    first = made("distributed")
    first.sampler.set_epoch(3)
    steps = iter(first)
    next(steps), next(steps)
    state, second = saved(first), made("distributed")
    second.load_state_dict(state)
    next(iter(second))
    assert plain(list(second)) == plain(list(steps)) and second.sampler.epoch == 3
    second.load_state_dict(state)
    second.sampler.set_epoch(4)
    assert len(list(second)) == len(second)


def test_a_state_after_the_last_batch_has_an_empty_rest():
    first, second = made("shuffled"), made("shuffled")
    list(itertools.islice(first, len(first)))
    second.load_state_dict(saved(first))
    assert [len(list(second)), len(list(second))] == [0, 6]


def test_a_state_that_does_not_fit_is_refused():
    def under_way(loader):
        next(iter(loader))
        return saved(loader)

    state = under_way(made("shuffled"))
    with pytest.raises(hr.CheckpointError, match="23 samples, and this dataset has 5"):
        DataLoader(Drawing(5)).load_state_dict(state)
    for wrong, words in [({}, "not what"), (state | {"version": 2}, "version 2"), (7, "not what")]:
        with pytest.raises(hr.CheckpointError, match=words):
            made("shuffled").load_state_dict(wrong)
    for kind, source, words in [
        ("weighted", "distributed", "cannot share its rest"),
        ("iterable", "iterable", "2 workers"),
    ]:
        loader = made(kind, 1)
        loader.load_state_dict(under_way(made(source)))
        with pytest.raises(hr.CheckpointError, match=words):
            list(loader)


@pytest.mark.parametrize("kind", ["shuffled", "weighted"])
def test_a_state_of_version_1_resumes(kind):
    stored = json.loads((ROOT / "tests/fixtures/data-loader-state-v1.json").read_text())[kind]
    loader = made(kind)
    loader.load_state_dict(stored["state"])
    assert [[index, draws[0]] for index, draws in samples(loader)] == stored["rest"]
