"""headrace.torch.DataLoader beside PyTorch's own."""

import collections
import copy
import errno
import itertools
import os
import pickle
import random
import threading
import time
import traceback
import warnings

import numpy as np
import pytest
import torch
from plain_datasets import Drawing, Flawed, Processes
from torch.utils import data

import headrace as hr
from headrace.torch import DataLoader, _engine
from headrace.torch._samplers import Chain, without_padding

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*pin_memory")

Pair = collections.namedtuple("Pair", "left right")
ATTRIBUTES = (
    "batch_size drop_last num_workers prefetch_factor timeout pin_memory persistent_workers"
)
SAMPLES = [
    lambda index: index,
    lambda index: (torch.full((40, 40), index, dtype=torch.bfloat16), float(index)),
    lambda index: {"name": f"{index}.jpg", "deep": [Pair(np.int16(index), b"x"), np.ones(3, bool)]},
    lambda index: torch.arange(index % 3),  # They cannot be stacked.
    lambda index: torch.full((8, 16, 16), index + 0.5).permute(1, 2, 0),
    lambda index: (np.full((2, 900), index, np.uint8), torch.tensor(index, dtype=torch.float16)),
    lambda index: 1 // (index - 4),
    lambda index: {"a": 1}["b"] if index == 2 else index,
    lambda index: None,
]


class Mapped(data.Dataset):
    def __init__(self, size, make):
        self.size, self.make = size, make

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(range(self.size)[index])


class Batched(Mapped):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


class Streamed(data.IterableDataset):
    """The workers' shares differ in length."""

    def __init__(self, size, make):
        self.size, self.make = size, make

    def __len__(self):
        return self.size

    def __iter__(self):
        worker = data.get_worker_info()
        place, count = (worker.id, worker.num_workers) if worker else (0, 1)
        return (self.make(n) for n in range(self.size) if n * n % count == place)


def plain(value):
    """Comparable, with every type and dtype."""
    if isinstance(value, torch.Tensor | np.ndarray):
        return type(value), value.dtype, tuple(value.shape), value.tolist()
    if isinstance(value, dict):
        return type(value), {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [plain(item) for item in value]
    return type(value), value


def random_arguments(seed):
    choices = random.Random(seed)
    size, make = choices.choice([0, 1, 7, 12, 13]), choices.choice(SAMPLES)
    dataset = choices.choice([Mapped, Mapped, Batched, Streamed])(size, make)
    if size and isinstance(dataset, Mapped) and choices.random() < 0.3:
        dataset = data.ConcatDataset([data.Subset(dataset, [size - 1, 0]), dataset])
    indices = [choices.randrange(size + 1) for _ in range(9)]  # One may lie past the end.
    samplers = [
        lambda: indices,
        lambda: data.RandomSampler(range(5), replacement=True, num_samples=11),
        lambda: data.WeightedRandomSampler([1.0] * (size or 1), 9),
        lambda: data.SubsetRandomSampler(indices),
        lambda: data.DistributedSampler(range(size), 3, 1),
    ]
    options = {
        "batch_size": (0.6, lambda: choices.choice([None, 1, 2, 3, 5, 20, 0])),
        "shuffle": (0.3, lambda: choices.choice([True, True, False])),
        "sampler": (0.3, choices.choice(samplers)),
        "batch_sampler": (0.15, lambda: [indices[:1], indices[1:6], indices[6:]]),
        "num_workers": (0.5, lambda: choices.choice([1, 2, 2, 3, 3, -1])),
        "collate_fn": (0.25, lambda: choices.choice([list, len, data.default_collate])),
        "pin_memory": (0.1, lambda: True),
        "drop_last": (0.3, lambda: True),
        "timeout": (0.1, lambda: choices.choice([200, -1])),
        "worker_init_fn": (0.15, lambda: choices.choice([abs, lambda place: place // 0])),
        "generator": (0.25, lambda: torch.Generator().manual_seed(seed)),
        "prefetch_factor": (0.1, lambda: choices.choice([1, 5])),
        "persistent_workers": (0.15, lambda: True),
    }
    return dataset, {name: make() for name, (p, make) in options.items() if choices.random() < p}


def behaviour(kind, seed):
    """All that a program sees in two passes, up to the first error."""
    torch.manual_seed(seed)
    dataset, arguments = random_arguments(seed)
    seen = []
    try:
        loader = kind(dataset, **arguments)
        seen += [[getattr(loader, name) for name in ATTRIBUTES.split()], len(loader)]
        for _ in range(2):
            seen.extend(plain(batch) for batch in loader)
            seen.append(torch.rand(1).item())
    except Exception as error:
        seen.append(type(error))
        # Left to the garbage collector, PyTorch's iterator waits 5 seconds for each worker.
        traceback.clear_frames(error.__traceback__)
    return seen


def test_any_arguments_do_what_they_do_in_pytorch():
    outcomes = collections.Counter()
    for seed in range(int(os.environ.get("HEADRACE_ARGUMENT_CASES", 200))):
        expected = behaviour(data.DataLoader, seed)
        assert behaviour(DataLoader, seed) == expected, (seed, random_arguments(seed))
        outcomes[expected[-1] if isinstance(expected[-1], type) else "batches"] += 1
    assert outcomes["batches"] > 50 and len(outcomes) > 5, outcomes


def draws(loader):
    return [tuple(row) for _, rows in loader for row in rows.tolist()]


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}], ids=str)
def test_the_seed_decides_and_no_draw_repeats(options):
    def two_passes(seed):
        torch.manual_seed(seed)
        loader = DataLoader(Drawing(), 4, sampler=[1, 1, 2, 1, 1], **options)
        return draws(loader) + draws(loader)

    first = two_passes(1)
    assert first == two_passes(1) and len({*itertools.chain(*first, *two_passes(2))}) == 60


def test_ranks_and_loaders_with_one_seed_draw_independently():
    def loader(rank):
        return DataLoader(Drawing(1), sampler=data.DistributedSampler([0], 2, rank))

    found = []
    for rank in range(2):
        torch.manual_seed(0)
        found += draws(loader(rank)) + draws(loader(rank))
    assert len(set(found)) == 4


def test_only_its_sampler_shares_it_out(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert torch.cat(list(DataLoader(range(5), 2))).tolist() == [0, 1, 2, 3, 4]


def test_a_named_epoch_has_its_own_order_whatever_came_before():
    def epochs(*numbers, workers=1):
        torch.manual_seed(0)
        loader = DataLoader(Drawing(), 4, shuffle=True, num_workers=workers)
        passes = []
        for number in numbers:
            steps = iter(loader)  # As Lightning does, before it names the epoch.
            loader.sampler.set_epoch(number)
            passes.append(plain(list(steps)))
        return passes

    first, second, again = epochs(0, 1, 1)
    assert epochs(1) == [second] and first != second != again
    assert epochs(0, 1, 1, workers=0) == [first, second, again]


@pytest.mark.parametrize("workers", [0, 1])
def test_passes_of_one_named_epoch_differ(workers):
    options = {"shuffle": True, "num_workers": workers, "generator": torch.Generator()}
    one, other = (DataLoader(range(23), 23, **options) for _ in range(2))
    one.set_epoch(1)
    other.set_epoch(1)
    (batches,) = zip(one, one, other, strict=True)
    assert len({tuple(batch.tolist()) for batch in batches}) == 3


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("is_early", [False, True])
def test_a_sampler_may_count_its_own_epochs(workers, is_early):
    class SelfCounting:
        epoch = 0

        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            self.epoch += is_early
            yield from [self.epoch] * 3
            self.epoch += not is_early

    def passes(kind):
        loader = kind(range(9), sampler=SelfCounting(), num_workers=workers)
        return plain([*loader, *loader, *loader])

    assert passes(DataLoader) == passes(data.DataLoader)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_dataset_may_be_its_own_iterator(workers):
    class Rewinding(data.IterableDataset):
        def __iter__(self):
            self.items = iter(range(5))
            return self

        def __next__(self):
            return next(self.items)

    batches = itertools.islice(DataLoader(Rewinding(), 2, num_workers=workers), 9)
    assert [batch.tolist() for batch in batches] == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize(("persistent", "stages"), [(False, [0, 1, 2]), (True, [0, 0, 0])])
def test_workers_see_changes_as_pytorchs_do(persistent, stages):
    dataset = Drawing()
    loader = DataLoader(dataset, 23, num_workers=2, persistent_workers=persistent)
    assert [int(next(iter(loader))[0][0]) // 1000 for dataset.stage in range(3)] == stages


def test_passes_can_overlap():
    loader = DataLoader(range(6), 2, num_workers=1)
    assert [(a.tolist(), b.tolist()) for a, b in zip(loader, loader, strict=True)] == [
        ([n, n + 1], [n, n + 1]) for n in (0, 2, 4)
    ]


def test_without_workers_it_runs_here_and_asks_the_sampler_no_sooner_than_needed():
    asked = []

    class Adaptive:
        def __iter__(self):
            return (asked.append(index) or index for index in range(4))

    for index, (process, _) in enumerate(DataLoader(Processes(), sampler=Adaptive())):
        assert (int(process), asked[-1]) == (os.getpid(), index)


def test_an_iterable_dataset_gets_pytorchs_worker_info_and_draws():
    def sample(_):
        worker = data.get_worker_info()
        return worker.id, str(worker.seed), worker.dataset.size, torch.rand(1), random.random()

    def batches(kind):
        torch.manual_seed(4)
        return plain(list(kind(Streamed(9, sample), 2, num_workers=2)))

    assert batches(DataLoader) == batches(data.DataLoader)


class KeepsGenerators(Drawing):
    def __init__(self, seed):
        super().__init__()
        self.others = [np.random.default_rng(seed), np.random.RandomState(seed)]
        self.others += [random.Random(seed), random.random.__self__, np.random.rand.__self__]
        self.of_torch = torch.Generator().manual_seed(seed)

    def __getitem__(self, index):
        draws = [generator.random() for generator in self.others]
        return np.array([*draws, torch.rand(1, dtype=float, generator=self.of_torch).item()])


def two_passes(dataset, workers, **options):
    torch.manual_seed(4)
    loader = DataLoader(dataset, 2, num_workers=workers, **options)
    return torch.cat([*loader, *loader])


def test_a_datasets_own_generators_draw_anew_and_alike_on_any_number_of_workers():
    here = KeepsGenerators(1)
    draws = two_passes(here, 0)
    assert len(draws.unique()) == draws.numel()
    assert here.others[0].random() == np.random.default_rng(1).random()
    for workers in (1, 3):
        random.random(), np.random.rand()
        assert torch.equal(two_passes(KeepsGenerators(1), workers), draws)
    own = [0, 1, 2, 5]
    assert (two_passes(KeepsGenerators(2), 2)[:, own] != draws[:, own]).all()


def test_generators_that_worker_init_fn_makes_or_seeds_do_not_tell_workers_apart():
    def set_up(place):
        others = data.get_worker_info().dataset.others
        others[0] = np.random.default_rng(place)
        others[1].seed(place)

    one, three = (two_passes(KeepsGenerators(1), n, worker_init_fn=set_up) for n in (1, 3))
    assert torch.equal(one, three) and len(one.unique()) == one.numel()


def test_an_iterable_datasets_workers_can_share_out_one_shuffle():
    class Shared(data.IterableDataset):
        generator = np.random.default_rng(0)

        def __iter__(self):
            return iter(self.generator.permutation(20)[data.get_worker_info().id :: 2])

    assert sorted(torch.cat(list(DataLoader(Shared(), 3, num_workers=2)))) == list(range(20))


def test_a_repeat_that_must_stay_is_named():
    sampler = data.DistributedSampler(range(5), 2, 1, shuffle=False)
    batches = data.BatchSampler(sampler, 1, False)
    with pytest.warns(RuntimeWarning, match="sample 0 is evaluated twice"):
        assert list(without_padding(Chain(batches), iter(batches))) == [[1], [3], [0]]


def test_an_iterable_dataset_survives_a_killed_worker(tmp_path):
    def sample(index):
        if index == 6 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), 9)
        return index, torch.rand(1)

    def batches():
        torch.manual_seed(4)
        return plain(list(DataLoader(Streamed(12, sample), 2, num_workers=2)))

    assert batches() == batches() and (tmp_path / "killed").exists()


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_keeps_its_type_names_its_sample_and_lets_the_pass_go_on(workers):
    steps = iter(DataLoader(Flawed([1], KeyError("mine")), num_workers=workers))
    next(steps)
    with pytest.raises(KeyError, match="mine") as caught:
        next(steps)
    assert "While loading sample 1." in str(caught.value.__notes__) and len(list(steps)) == 21
    with pytest.raises(RuntimeError, match="sample 1 raised StopIteration"):
        list(DataLoader(Flawed([1], StopIteration()), num_workers=workers))


def test_what_cannot_be_pickled_is_an_error():
    with pytest.raises(TypeError, match="cannot pickle"):
        list(DataLoader([0], num_workers=1, collate_fn=lambda _: threading.Lock()))


def test_a_timeout_is_raised():
    loader = DataLoader([1000], num_workers=1, timeout=0.1, collate_fn=lambda b: time.sleep(*b))
    with pytest.raises(RuntimeError, match=r"timed out after 0\.1 seconds"):
        list(loader)


def test_bad_samples_are_skipped_or_replaced(caplog):
    def indices(policy, workers, bad=(2, 4, 5, 6, 7), **options):
        torch.manual_seed(0)
        dataset = Flawed(bad, options.pop("error", OSError("truncated")))
        loader = DataLoader(dataset, 4, num_workers=workers, on_error=policy, **options)
        batches = [batch[0].tolist() for batch in loader]
        assert list(loader.passed_over) == list(bad) and len(batches) == len(loader)
        return batches

    skipped, replaced = indices("skip", 2), indices("replace", 2)
    assert (skipped, replaced) == (indices("skip", 0), indices("replace", 1))
    assert skipped[0] == [0, 1, 3] and len(skipped[1]) == 1
    assert list(map(len, replaced[:2])) == [4, 4] and not {2, 4, 5, 6, 7} & {
        *itertools.chain(*replaced)
    }
    assert "skipped: sample 2: OSError: truncated" in caplog.text
    with pytest.raises(hr.SampleError, match="budget of 3"):
        indices("skip", 0, max_errors=3)
    with pytest.raises(OSError, match="disk"):
        indices("skip", 2, error=OSError(errno.EIO, "disk"))
    with pytest.raises(hr.SampleError, match="no good sample"):
        indices("replace", 0, bad=range(23))


def test_options_are_checked():
    with pytest.raises(hr.GraphError, match="on_error must be one of"):
        DataLoader([0], on_error="ignore")
    with pytest.raises(TypeError, match="num_worker"):
        DataLoader([0], num_worker=1)
    with pytest.raises(ValueError, match="iterable dataset"):
        DataLoader(Streamed(1, int), on_error="skip")


def test_the_memory_format_and_aliases_of_a_batch_survive():
    def collate(_):
        images = torch.arange(4 * 3 * 20 * 20.0).view(4, 3, 20, 20)
        fixed = np.arange(5000)
        fixed.flags.writeable = False
        return images.to(memory_format=torch.channels_last), images[:, 1, ::2], images[:0], fixed

    (batch,) = DataLoader([0], num_workers=1, collate_fn=collate)
    assert plain(batch) == plain(collate(0)) and batch[3].flags.writeable
    assert batch[0].is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("workers", [0, 2])
def test_pinning_happens_beside_the_trainer(workers, monkeypatch):
    """There is no GPU here, so this shows only which thread would pin what."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    monkeypatch.setattr(torch.cuda, "set_device", (devices := []).append)
    monkeypatch.setattr(
        _engine, "pin_memory", lambda batch: (batch.tolist(), threading.get_ident())
    )
    batches, threads = zip(
        *DataLoader(range(4), 2, num_workers=workers, pin_memory=True), strict=True
    )
    assert batches == ([0, 1], [2, 3]) and devices == [3] * workers
    assert (threads[0] == threading.get_ident()) == (workers == 0)


def test_it_prints_pickles_and_previews():
    torch.manual_seed(0)
    loader = DataLoader(Drawing(), 4, shuffle=True, num_workers=2, timeout=100, on_error="skip")
    assert "Drawing, batch_size=4" in repr(loader) and "in 2 worker processes" in repr(loader)
    before = torch.get_rng_state()
    assert repr(loader.preview(2)).startswith("0: ") and torch.equal(before, torch.get_rng_state())
    expected = draws(loader)
    assert "python" in str(loader.profile())
    next(steps := iter(loader))
    for other in (pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)):
        torch.manual_seed(0)
        assert draws(other) == expected and (other.timeout, other.on_error) == (100, "skip")
    loader.close()
    with pytest.raises(hr.Error, match="ended by"):
        next(steps)


def test_a_data_pipe_is_left_to_pytorch():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pipe = data.datapipes.iter.IterableWrapper(range(6)).sharding_filter()
        loader = DataLoader(pipe, 3, num_workers=2)
        assert sorted(torch.cat(list(loader)).tolist()) == list(range(6))
    assert "DataPipe" in loader.explain()
