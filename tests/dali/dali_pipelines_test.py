"""DALI's pipelines, sources, iterators and checkpoints, as programs use them."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import headrace as hr
from headrace.dali import Pipeline, fn, ops, pipeline_def, types
from headrace.dali.plugin.pytorch import (
    DALIGenericIterator,
    DALIRaggedIterator,
    LastBatchPolicy,
    feed_ndarray,
)

FILL, DROP, PARTIAL = LastBatchPolicy
CHECKPOINTS = Path(__file__).parents[1] / "fixtures/dali/checkpoints-v1.json"


@pytest.fixture
def files(tmp_path):
    for number in range(11):
        (tmp_path / f"{number}.txt").write_text("x" * (1 + number))
    return {"file_root": str(tmp_path), "files": [f"{number}.txt" for number in range(11)]}


@pipeline_def(batch_size=3, num_threads=2, device_id=None)
def numbers(files, **reading):
    """Each label is its file's number."""
    _, label = fn.readers.file(**files, name="Reader", **reading)
    return label[0], fn.random.uniform()


def made(define, batch_size=3, **options):
    return pipeline_def(define)(batch_size=batch_size, num_threads=2, device_id=None, **options)


def step(pipeline):
    return [output.as_array().tolist() for output in pipeline.run()]


def labels(iterator):
    return [each["label"].tolist() for (each,) in iterator]


def flat(lists):
    return [item for each in lists for item in each]


def iterator_of(pipeline, policy=FILL, **options):
    options = {"reader_name": "Reader", "auto_reset": True} | options
    return DALIGenericIterator(pipeline, ["label", "draw"], last_batch_policy=policy, **options)


@pytest.mark.parametrize(
    ("policy", "sizes"), [(FILL, [3] * 4), (DROP, [3] * 3), (PARTIAL, [3, 3, 3, 2])]
)
def test_each_policy_ends_every_epoch_in_its_own_way(files, policy, sizes):
    iterator = iterator_of(numbers(files, pad_last_batch=True), policy)
    for _ in range(2):
        batches = labels(iterator)
        assert [*map(len, batches)] == sizes and len(iterator) == len(sizes)
        assert flat(batches)[:11] == list(range(min(sum(sizes), 11)))


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_shards_share_out_one_shuffle_whatever_their_seeds(files, batch_size):
    shards = [
        numbers(
            files,
            random_shuffle=True,
            shard_id=rank,
            num_shards=3,
            seed=12 + rank,
            batch_size=batch_size,
        )
        for rank in range(3)
    ]
    iterators = [iterator_of(pipeline, PARTIAL) for pipeline in shards]
    epochs = [[labels(iterator) for iterator in iterators] for _ in range(2)]
    assert epochs[0] != epochs[1]
    for epoch in epochs:
        assert sorted(flat(flat(epoch))) == list(range(11))
        assert len(set(map(len, epoch))) == 1


def test_the_seed_changes_the_draws_but_not_the_order(files):
    one, again, other = (step(numbers(files, random_shuffle=True, seed=seed)) for seed in (1, 1, 2))
    assert one == again and one[0] == other[0] and one[1] != other[1]


def test_without_auto_reset_an_epoch_waits_for_reset_or_for_a_new_loop(files):
    iterator = iterator_of(numbers(files), auto_reset=False)
    assert (len(labels(iterator)), len(labels(iterator)), next(iterator, None)) == (4, 4, None)
    iterator.reset()
    assert next(iterator)[0]["label"].tolist() == [0, 1, 2]


def test_draws_differ_without_a_seed_and_among_the_repeats_of_a_short_dataset(files):
    assert step(numbers(files))[1] != step(numbers(files))[1]
    found, draws = step(numbers(files | {"files": ["0.txt", "1.txt"]}, batch_size=5))
    assert (found, len(set(draws))) == ([0, 1, 0, 1, 0], 5)


@pytest.mark.parametrize(("size", "depth"), [(-1, 2), (9, 1), (9, 2)])
def test_all_sources_begin_each_epoch_together(size, depth):
    batches = [np.full(3, number) for number in range(3)]
    pipeline = made(
        lambda: [fn.external_source(batches, cycle="raise") for _ in "ab"],
        prefetch_queue_depth=depth,
    )
    iterator = iterator_of(pipeline, reader_name=None, size=size)
    for _ in range(3):
        assert [(each["label"][0], each["draw"][0]) for (each,) in iterator] == [
            (0, 0),
            (1, 1),
            (2, 2),
        ]


def test_a_reader_takes_its_window_from_a_source(tmp_path):
    np.save(tmp_path / "0.npy", np.arange(9))
    pipeline = made(
        lambda: fn.readers.numpy(
            files=[str(tmp_path / "0.npy")] * 3,
            roi_start=fn.external_source(lambda: np.int32([[1], [5], [2]])),
            roi_shape=[2],
        )
    )
    assert step(pipeline) == [[[1, 2], [5, 6], [2, 3]]]


@pytest.mark.parametrize("is_read", [False, True])
def test_python_in_a_branch_sees_only_the_samples_that_take_it(files, is_read):
    def define():
        number = (
            fn.readers.file(**files)[1][0]
            if is_read
            else fn.external_source(lambda: np.int32([0, 1, 2]))
        )
        if number > 0:
            number = fn.python_function(number, function=lambda value: np.int32(6 // int(value)))
        return number

    assert step(made(define, enable_conditionals=True)) == [[0, 6, 3]]


def test_a_branch_that_stores_its_result_out_of_reach_is_refused(files):
    def define():
        global LEAKED
        LEAKED = fn.readers.file(**files)[1][0]
        if LEAKED > 1:
            LEAKED = LEAKED * 10
        return LEAKED

    with pytest.raises(hr.GraphError, match="is in a branch, but is used outside"):
        made(define, enable_conditionals=True).build()


def test_a_size_cuts_the_stream_and_several_pipelines_step_together(files):
    assert labels(iterator_of(numbers(files), PARTIAL, reader_name=None, size=5)) == [
        [0, 1, 2],
        [3, 4],
    ]
    both = iterator_of([numbers(files, shard_id=rank, num_shards=2) for rank in range(2)])
    assert {label for each in both for part in each for label in part["label"].tolist()} == set(
        range(11)
    )


def test_ragged_outputs_need_the_ragged_iterator(files):
    def define():
        return fn.readers.file(**files, name="Reader")

    with pytest.raises(RuntimeError, match="output 'data' has samples of several shapes"):
        next(DALIGenericIterator(made(define), ["data", "label"], reader_name="Reader"))
    (first,) = next(
        DALIRaggedIterator(
            made(define),
            ["data", "label"],
            reader_name="Reader",
            output_types=["sparse_list", "dense"],
        )
    )
    assert [*map(len, first["data"])] == [1, 2, 3] and first["label"].dtype == torch.int32
    data, label = made(define).run()
    assert (data.shape(), data.is_dense_tensor(), bytes(data.at(1))) == (
        [(1,), (2,), (3,)],
        False,
        b"xx",
    )
    assert data[2].source_info().endswith("2.txt")
    assert feed_ndarray(label, torch.empty(3, 1, dtype=torch.int32)).ravel().tolist() == [0, 1, 2]


def by_sample(info):
    if info.idx_in_epoch >= 7:
        raise StopIteration
    return np.int32(100 * info.epoch_idx + info.idx_in_epoch)


def sourced(files, **options):
    return made(
        lambda: (fn.external_source(by_sample, batch=False), fn.random.uniform()), 2, **options
    )


def mixed(files, **options):
    def define():
        _, label = fn.readers.file(**files, random_shuffle=True)
        return label, fn.external_source(lambda iteration: np.full(3, iteration))

    return made(define, **options)


def shuffled(files, **options):
    return numbers(files, random_shuffle=True, **options)


def test_checkpoints_resume_each_kind_of_pipeline_and_those_of_version_1_open(files):
    for make, old in zip(
        (shuffled, sourced, mixed), json.loads(CHECKPOINTS.read_text()), strict=True
    ):
        first = make(files, seed=1)
        step(first)
        saved = first.checkpoint()
        expected = [step(first), step(first)]
        for checkpoint in (saved, old):
            other = make(files, checkpoint=checkpoint, enable_checkpointing=True)
            assert [step(other), step(other)] == expected
    with pytest.raises(hr.CheckpointError, match="DALI's own cannot be read"):
        shuffled(files, checkpoint=b"\x0a\x02")


def test_an_iterator_resumes_within_its_epoch(files):
    iterator = iterator_of(shuffled(files), PARTIAL)
    next(iterator)
    other = iterator_of(shuffled(files, checkpoint=iterator.checkpoints()[0]), PARTIAL)
    assert [labels(other), labels(other)] == [labels(iterator), labels(iterator)]


@pytest.mark.parametrize("parallel", [False, True])
def test_a_source_by_sample_ends_its_epoch_and_begins_the_next(parallel):
    pipeline = made(
        lambda: fn.external_source(by_sample, batch=False, parallel=parallel),
        py_num_workers=2,
        py_start_method="fork",
    )
    iterator = DALIGenericIterator(pipeline, ["label"], auto_reset=True)
    assert labels(iterator) == [[0, 1, 2], [3, 4, 5]]
    assert labels(iterator) == [[100, 101, 102], [103, 104, 105]]


def test_a_source_by_batch_may_cycle_have_several_outputs_and_reuse_its_memory():
    def batches():
        shared = np.zeros((2, 1))
        for number in range(2):
            shared[:] = number
            yield shared, [torch.tensor(number), torch.tensor(5)]

    pipeline = made(lambda: tuple(fn.external_source(batches, 2, cycle=True)))
    assert [step(pipeline)[0] for _ in range(3)] == [[[0], [0]], [[1], [1]], [[0], [0]]]


def test_inputs_can_be_fed_by_name_by_run_and_in_iter_setup():
    class Doubler(Pipeline):
        def define_graph(self):
            self.source = ops.ExternalSource()()
            return self.source * 2

        def iter_setup(self):
            self.feed_input(self.source, np.float32([[1], [2]]))

    assert step(Doubler(2, 1, None)) == [[[2], [4]]]
    pipeline = made(lambda: fn.external_source(name="x") + 1)
    assert pipeline.run(x=[np.int32(4)])[0].at(0) == 5
    with pytest.raises(
        hr.GraphError, match=r"pipelines_test.py:\d+: external_source: it has no data"
    ):
        pipeline.run()
    with pytest.raises(
        hr.GraphError, match=r"must be int32 with 0 axes, but sample 1 of this batch is float64"
    ):
        pipeline.run(x=[np.int32(4), np.float64(1)])


def test_pythons_conditions_work_per_sample(files):
    def sign(value):
        if value > 5:
            return 1
        return -1

    def define():
        label = fn.readers.file(**files)[1][0]
        result = label
        if (label > 1 and not 3 < label < 5) or label == 0:
            result = label * 10
        elif label == 1:
            result = types.Constant(np.int32(-7))
        return result * sign(label)

    expected = [0, 7, -20, -30, -4, -50, 60, 70, 80, 90, 100]
    assert step(made(define, 11, enable_conditionals=True)) == [expected]
    with pytest.raises(TypeError, match="enable_conditionals"):
        made(define)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda data: fn.decoders.image(data, device="mixed"), "GPU"),
        (lambda data: data.gpu(), "GPU"),
        (lambda data: fn.flip(data, horisontal=1), "did you mean 'horizontal'"),
        (lambda data: fn.resize(fn.decoders.image(data), size=9, sise=1), "sise"),
        (lambda data: fn.resize(fn.decoders.image(data)), "needs one of size"),
        (lambda data: fn.water(data), "missing: .*experimental.remap"),
        (lambda data: fn.normalize(data, batch=True), "normalize each sample"),
        (lambda data: fn.random.coin_flip(probability=2), "probability"),
        (lambda data: fn.readers.file(file_root=".", shard_id=1)[1] + data, "shard"),
    ],
)
def test_what_cannot_run_is_refused_at_the_users_line_when_it_is_built(
    files, call, words, monkeypatch
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(
        hr.Error, match=rf"pipelines_test.py:{call.__code__.co_firstlineno}: .*{words}"
    ):
        made(lambda: call(fn.readers.file(**files)[0])).build()


def test_a_bad_file_is_named_or_with_on_error_passed_over(photos):
    def define():
        data, label = fn.readers.file(file_root=str(photos), name="Reader")
        return label, fn.resize(fn.decoders.image(data), size=4)

    (photos / "class 0" / "00.jpg").write_text("no photo")
    with pytest.raises(hr.SampleError, match=r"00\.jpg"):
        made(define).run()
    assert len(flat(labels(iterator_of(made(define, on_error="skip"), PARTIAL)))) == 19


def test_a_program_gives_the_same_on_nodes(photos, pool):
    def define(has_source):
        data, label = fn.readers.file(file_root=str(photos), random_shuffle=True)
        image = fn.resize(fn.decoders.image_random_crop(data), size=[5, 6])
        if fn.random.coin_flip(dtype=types.BOOL):
            image = fn.rotate(image, angle=20, keep_size=True)
        return image, label + (fn.external_source(lambda n: np.full(3, n)) if has_source else 0)

    pool.add(), pool.add()
    cluster = {"nodes": f"@{pool.node_list}", "key_file": pool.key_file}
    cluster["seed"] = 1
    for has_source in (False, True):
        here, there = (
            made(define, has_source=has_source, enable_conditionals=True, **options)
            for options in ({"seed": 1}, cluster)
        )
        assert [step(there) for _ in range(9)] == [step(here) for _ in range(9)]


def test_paths_can_be_fed_to_a_file_reader(photos):
    path = photos / "class 0" / "00.jpg"
    pipeline = made(
        lambda: fn.decoders.image(fn.io.file.read(fn.external_source(name="paths", no_copy=True)))
    )
    (images,) = pipeline.run(paths=[np.frombuffer(bytes(path), np.int8)])
    assert images.layout() == "HWC" and np.array_equal(images.at(0), Image.open(path))
