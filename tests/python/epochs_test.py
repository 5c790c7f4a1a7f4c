"""Beginning, leaving and resuming epochs."""

import itertools
import multiprocessing
import random

import pytest
from conftest import wait_until

import headrace as hr
from headrace import fn


def shuffled(**options):
    return hr.pipeline(lambda: fn.readers.range(count=14, random_shuffle=True), batch_size=3)(
        **options
    )


def ids(steps):
    return [int(sample) for step in steps for sample in step]


def resumed(**options):
    first, second = shuffled(), shuffled(**options)
    ids(itertools.islice(first, 2))
    second.load_state_dict(first.state_dict())
    return second


@pytest.fixture(scope="module")
def epochs():
    pipeline = shuffled()
    return [ids(pipeline) for _ in range(40)]


def test_the_epoch_is_chosen_at_the_first_step(epochs):
    pipeline = shuffled()
    iter(pipeline)
    steps = iter(pipeline)
    pipeline.set_epoch(2)
    assert ids(steps) == epochs[2] and ids(steps) == [] and pipeline.epoch == 3


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_a_peek_keeps_a_loaded_state(epochs, sets_epoch, debug):
    pipeline = resumed(debug=debug)
    assert ids([next(iter(pipeline))]) == epochs[0][6:9]
    if sets_epoch:
        pipeline.set_epoch(pipeline.epoch)
    assert [ids(pipeline), ids(pipeline)] == [epochs[0][6:], epochs[1]]
    pipeline.set_epoch(0)
    assert ids(pipeline) == epochs[0]


def test_only_peeks_keep_a_loaded_state(epochs):
    pipeline = resumed()
    ids(itertools.islice(pipeline, 2))
    assert ids(pipeline) == epochs[1]
    pipeline = resumed()
    peeks = ids(next(iter(pipeline)) for _ in range(6))
    assert peeks == epochs[0][6:9] + epochs[0][6:] + epochs[1][:3] + epochs[2][:3]


@pytest.mark.parametrize("debug", [False, True])
def test_any_way_through_the_epochs_gives_their_samples(epochs, debug):
    choices, pipeline, epoch = random.Random(1), shuffled(debug=debug), 0
    for _ in range(30):
        if choices.random() < 0.5:
            pipeline.set_epoch(epoch := choices.randrange(5))
        count = choices.randint(1, 6)
        assert ids(itertools.islice(pipeline, count)) == epochs[epoch][: 3 * count]
        epoch += 1


def test_leaving_an_epoch_lists_nothing_again(tmp_path):
    table = tmp_path / "rows.csv"
    table.write_text("row\n" + "".join(f"{row}\n" for row in range(100)))
    pipeline = hr.pipeline(
        lambda: fn.readers.manifest(paths=[table], columns=["row"], types=["int"]), batch_size=10
    )()
    assert next(iter(pipeline)).epoch == 0
    table.unlink()
    assert next(iter(pipeline)).epoch == 1
    pipeline.set_epoch(7)
    assert [step.epoch for step in pipeline] == [7] * 10


class Curriculum:
    def __init__(self):
        self.stage, self.size, self.calls = 0, 8, multiprocessing.RawArray("i", 8)

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.calls[index] = self.stage
        return self.stage


@pytest.mark.parametrize("steps", [2, None])
@pytest.mark.parametrize("kind", ["dataset", "stream", "function"])
def test_a_change_between_epochs_holds_for_the_whole_epoch(kind, steps):
    data = Curriculum()
    defines = {
        "dataset": lambda: fn.external_source(data),
        "stream": lambda: fn.external_source(lambda index: data[range(8)[index]]),
        "function": lambda: fn.python_function(
            fn.readers.range(count=8), function=data.__getitem__
        ),
    }
    pipeline = hr.pipeline(defines[kind], batch_size=2)()
    pipeline.state_dict()
    for data.stage in (1, 2, 3):
        assert ids(itertools.islice(pipeline, steps)) == [data.stage] * (2 * (steps or 4))
        wait_until(lambda: set(data.calls) == {data.stage})


def test_a_dataset_that_grew_is_refused():
    data = Curriculum()
    pipeline = hr.pipeline(lambda: fn.external_source(data))()
    assert len(ids(pipeline)) == 8
    data.size = 9
    with pytest.raises(hr.GraphError, match=r"had 8 samples .* now has 9"):
        ids(pipeline)
