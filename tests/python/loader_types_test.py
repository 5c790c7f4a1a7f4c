"""The types that the Loader gives, which follow from the graph and never from a step's data."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from support import pipeline_of

import headrace as hr
from headrace import fn
from headrace.torch import Loader


def labelled(photos, define, **options):
    return hr.pipeline(lambda: define(fn.readers.file(file_root=photos)[1]), **options)()


@pytest.fixture
def coco(tmp_path):
    images, objects = [], []
    for index, count in enumerate([1, 2, 2, 2, 0, 0, 3]):
        Image.new("RGB", (32, 16)).save(tmp_path / f"{index}.png")
        images.append({"id": index, "file_name": f"{index}.png", "width": 32, "height": 16})
        for _ in range(count):
            box = {"image_id": index, "category_id": 1, "bbox": [index, 2, 8, 4]}
            objects.append(box | {"id": len(objects)})
    content = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "a"}]}
    (tmp_path / "coco.json").write_text(json.dumps(content))
    return {"file_root": tmp_path, "annotations_file": tmp_path / "coco.json"}


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("batch_size", [1, 19])
def test_class_labels_suit_a_loss(photos, batch_size, debug):
    def define(label):
        return label, label[0], fn.copy(label)

    steps = list(Loader(labelled(photos, define, batch_size=batch_size, debug=debug)))
    for parts in zip(*steps, strict=True):
        assert {(part.dtype, part.ndim) for part in parts} == {(torch.int64, 1)}
        assert torch.cat(parts).tolist() == sorted([0, 1, 2, 3] * 5)
    label = steps[-1][0]
    assert torch.nn.functional.cross_entropy(100 * torch.eye(4)[label], label) == 0


def test_labels_keep_their_type_through_nodes(photos, pool):
    pool.add()
    options = {"nodes": pool.nodes[0].address, "key_file": pool.key_file, "batch_size": 20}
    (label,) = Loader(labelled(photos, lambda label: label, **options))
    assert (label.dtype, label.shape) == (torch.int64, (20,))


def test_other_numbers_and_numpy_stay_as_declared(photos):
    def define(label):
        return label, fn.cast(label, dtype="float32"), fn.copy(np.array([7], np.int32))

    pipeline = labelled(photos, define, batch_size=20)
    ((_, cast, plain),) = Loader(pipeline)
    assert (cast.dtype, plain.dtype, plain.shape) == (torch.float32, torch.int32, (20, 1))
    label = next(iter(pipeline))[0].numpy()
    assert (label.dtype, label.shape) == (np.int32, (20, 1))


@pytest.mark.parametrize("debug", [False, True])
def test_objects_are_lists_in_every_step(coco, debug):
    @hr.pipeline(batch_size=2, debug=debug)
    def objects():
        boxes, labels = fn.readers.coco(**coco)[1:3]
        return boxes, labels, boxes * 2

    for parts in zip(*Loader(objects()), strict=True):
        assert {type(part) for part in parts} == {list}
        assert [[len(sample) for sample in part] for part in parts] == [[1, 2], [2, 2], [0, 0], [3]]
    boxes, labels, _ = next(iter(Loader(objects())))
    assert boxes[1].tolist() == [[1, 2, 8, 4]] * 2
    assert (labels[0].dtype, labels[0].shape) == (torch.int64, (1,))


def test_unequal_shapes_are_refused_unless_lists_are_asked_for():
    def define(x):
        return {"x": x, "cut": fn.copy([5, 6])[: fn.cast(x > 4, dtype="int32")]}

    steps = iter(Loader(pipeline_of(define, 9)))
    assert next(steps)["cut"].shape == (4, 0)
    with pytest.raises(hr.GraphError, match=r"4 is \[0\] and sample 5 is \[1\].*lists=\['cut'\]"):
        next(steps)
    listed = list(Loader(pipeline_of(define, 9), lists=["cut"]))
    assert [(type(step["x"]), type(step["cut"])) for step in listed] == [(torch.Tensor, list)] * 3
    assert [sample.tolist() for sample in listed[1]["cut"]] == [[], [5], [5], [5]]


def test_lists_are_named_by_place_or_all_at_once():
    def kinds(lists):
        return [type(part) for part in next(iter(Loader(pair, lists=lists)))]

    pair = pipeline_of(lambda x: (x, x + 1))
    assert kinds([1]) == [torch.Tensor, list] and kinds(True) == [list, list]
    with pytest.raises(hr.GraphError, match=r"names 2, but the outputs are \[0, 1\]"):
        kinds([2])
    with pytest.raises(TypeError, match=r"such as \['x'\]"):
        kinds("x")


def twice(values):
    return values, values


@pytest.mark.parametrize("options", [{}, {"debug": True}, {"batch_size": 1}], ids=str)
@pytest.mark.parametrize(
    "define",
    [
        lambda x: twice(x + np.ones(3)),
        lambda x: (x * 2, x * 2),
        lambda x: (fn.copy(x), fn.copy(x)),
        lambda x: (x, fn.reshape(x, shape=[1])),
        lambda x: twice(fn.copy([1, 2])),
        lambda x: (x, hr.cond(x >= 0, lambda: x, lambda: -x)),
        lambda x: fn.python_function(x, x, function=lambda a, _: twice(a), num_outputs=2),
        lambda x: fn.external_source([twice(np.ones(2))] * 8),
    ],
)
def test_changing_an_output_changes_no_other_and_no_later_step(define, options):
    expected = [
        [part.tolist() for part in step] for step in Loader(pipeline_of(define, 8, **options))
    ]
    for step, parts in zip(Loader(pipeline_of(define, 8, **options)), expected, strict=True):
        for part, values in zip(step, parts, strict=True):
            assert part.tolist() == values
            part += 100
