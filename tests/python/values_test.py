"""Ordinary Python values in and out of pipelines: containers, text, bfloat16, names and paths."""

import collections
import copy
import dataclasses
import io
import pickle
import tarfile

import numpy as np
import pytest
import torch
from plain_datasets import Drawing, doubled
from support import first, image, pipeline_of, refusal

import headrace as hr
from headrace import fn
from headrace.torch import Loader

Size = collections.namedtuple("Size", "height width")


@dataclasses.dataclass(frozen=True)
class Item:
    pixels: object
    about: object


def source(samples, **options):
    return hr.pipeline(lambda: fn.external_source(samples), batch_size=2)(**options)


@pytest.mark.parametrize("debug", [False, True])
def test_samples_keep_their_containers(debug):
    def sample(n):
        about = {"name": f"é{n}", "none": None, "parts": [np.ones(2), n], "size": Size(n, "x")}
        return Item(torch.full((3,), n + 0.5, dtype=torch.bfloat16), about)

    pipeline = hr.pipeline(lambda: fn.external_source(sample, count=2), batch_size=2)(debug=debug)
    (batch,) = Loader(pipeline)
    assert batch.pixels.dtype == torch.bfloat16 and batch.pixels[:, 0].tolist() == [0.5, 1.5]
    assert (batch.about["name"], batch.about["none"]) == (["é0", "é1"], None)
    assert batch.about["parts"][1].tolist() == batch.about["size"].height.tolist() == [0, 1]


def test_keys_may_come_in_any_order_but_none_may_lack():
    (step,) = source([{"a": 1, "b": 2}, {"b": 4, "a": 3}])
    assert step["a"].numpy().tolist() == [1, 3]
    with pytest.raises(hr.SampleError, match=r"(?s)sample 1.*\['a'\] has the keys \['c'\]"):
        list(source([{"a": {"b": 1}}, {"a": {"c": 1}}]))
    with pytest.raises(hr.GraphError, match="expected numbers or text, but got object"):
        source([{"a": object()}])


def test_outputs_can_be_nested_and_lists_names_them():
    def define(x):
        return [x, x + 1], {"cut": fn.copy([5, 6, 7])[:x], "constant": [1, 2]}

    for lists in ([1], ["1.cut"]):
        (crops, target), *_ = Loader(pipeline_of(define), lists=lists)
        assert crops[1].tolist() == [1, 2, 3, 4] and list(map(len, target["cut"])) == [0, 1, 2, 3]
        assert isinstance(target["constant"], list) == (lists == [1])
    assert "output1.cut: int32[?]" in repr(pipeline_of(define))


@pytest.mark.parametrize("debug", [False, True])
def test_a_tokenizer_takes_text_and_returns_a_dict(debug):
    def tokenize(text):
        return {"ids": [len(word) for word in text.split()][:2], "upper": text.upper()}

    @hr.pipeline(batch_size=2, debug=debug)
    def define():
        data = fn.external_source([b"a bb", b"ccc d e"])
        by_example = fn.python_function(data, function=lambda b: {"n": len(b)}, example=b"x")
        return fn.python_function(fn.declare(data, meaning="text"), function=tokenize) | by_example

    (batch,) = Loader(define())
    assert batch["ids"].tolist() == [[1, 2], [3, 1]] and batch["upper"] == ["A BB", "CCC D E"]
    assert batch["n"].tolist() == [4, 7]


def test_a_function_of_text_need_not_accept_any_text():
    def define():
        return fn.python_function(fn.external_source(["a"]), function={"a": "b"}.__getitem__)

    assert list(Loader(hr.pipeline(define)())) == [["b"]]


def test_a_local_named_tuple_is_a_tuple():
    pair = collections.namedtuple("Local", "x y")
    (step,) = hr.pipeline(lambda: fn.external_source(lambda n: pair(n, 2), count=1))()
    assert type(step) is tuple and step[1][0] == 2


def test_a_preview_does_not_use_up_an_iterator():
    pipeline = source(iter([1, 2]))
    with pytest.raises(hr.Error, match="would use up"):
        pipeline.preview()
    assert len(list(pipeline)) == 1


def test_an_undeclared_dict_says_what_to_give():
    def define(x):
        return fn.python_function(x, function=lambda value: {"value": value})

    assert "give python_function an `example`" in refusal(define, hr.SampleError)


def test_a_sample_knows_its_file_or_key(photos, tmp_path, pool):
    @hr.pipeline(batch_size=2)
    def files():
        data, label = fn.readers.file(file_root=photos)
        return fn.get_property(fn.decoders.image(data)), label

    expected = [str(photos / "class 0" / name) for name in ("00.jpg", "04.jpg")]
    names, label = next(iter(files(nodes=pool.add().address, key_file=pool.key_file)))
    assert list(names) == label.names == next(iter(Loader(files())))[0] == expected

    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        for name in ("a/1.txt", "a/2.txt"):
            member = tarfile.TarInfo(name)
            member.size = 1
            shard.addfile(member, io.BytesIO(b"x"))
    paths = [tmp_path / "shard.tar"]
    keyed = hr.pipeline(lambda: fn.readers.webdataset(paths=paths, ext=["__key__", "txt"]))
    assert [step[0] for step in Loader(keyed())] == [["a/1"], ["a/2"]]


def test_bfloat16_rounds_as_in_pytorch():
    values = np.random.default_rng(0).integers(0, 2**32, 5000, np.uint32).view(np.float32)
    values[:2] = 1 + 2**-8, 1 + 3 * 2**-8  # Ties.
    values = values[np.isfinite(values)]

    def define(_):
        narrow = fn.cast(fn.copy(values), dtype=torch.bfloat16)
        pixels = fn.crop_mirror_normalize(image(), mean=9, std=7, dtype="bfloat16")
        return narrow, narrow * narrow[::-1], narrow + fn.cast(0.5, dtype="float16"), pixels

    narrow, product, mixed, pixels = (part[0] for part in next(iter(Loader(pipeline_of(define)))))
    expected = torch.from_numpy(values).bfloat16()
    assert torch.equal(narrow, expected) and torch.equal(product, expected * expected.flip(0))
    assert torch.equal(mixed, expected.float() + 0.5)
    wide = first(lambda _: fn.crop_mirror_normalize(image(), mean=9, std=7))
    assert torch.equal(pixels, torch.from_numpy(wide).bfloat16())


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_a_border_equals_numpys(mode):
    padded = first(lambda _: fn.pad_image(image(), padding=[1, 9, 14, 0], mode=mode))
    assert np.array_equal(padded, np.pad(first(lambda _: image()), [(9, 0), (1, 14), (0, 0)], mode))


def test_a_random_crop_takes_every_place_alike():
    pipeline = pipeline_of(lambda _: fn.random_crop(image(), size=(3, 4)), 3000, batch_size=3000)
    corners = collections.Counter(next(iter(pipeline)).numpy()[:, 0, 0, 0].tolist())
    assert sorted(corners) == [0, 3, 6, 18, 21, 24] and min(corners.values()) > 420


def test_a_tilde_is_the_home_folder(photos, monkeypatch):
    monkeypatch.setenv("HOME", str(photos.parent))
    folder = hr.pipeline(lambda: fn.readers.file(file_root="~/my photos")[1])(cache_dir="~/cache")
    folder.save("~/saved.graph")
    listed = hr.pipeline(lambda: fn.readers.file(files=["~/my photos/class 0/00.jpg"]))()
    assert len(list(hr.load("~/saved.graph"))) == 20 and len(list(listed)) == 1


@hr.pipeline(batch_size=4, seed=2)
def doubling(dataset):
    index, draws = fn.external_source(dataset, random_shuffle=True)
    return {"twice": fn.python_function(index, function=doubled), "draws": [draws]}


@pytest.mark.parametrize("debug", [False, True])
def test_a_pickled_loader_goes_on_from_its_place(debug):
    def rest(steps):
        return [(step["twice"].tolist(), step["draws"][0].tolist()) for step in steps]

    loader = Loader(doubling(Drawing(), debug=debug))
    next(steps := iter(loader))
    copies = pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)
    expected = rest(steps)
    assert len(expected) == 5 and [rest(other) for other in copies] == [expected] * 2


def test_pipelines_and_nodes_print_what_they_are(photos):
    @hr.pipeline(batch_size=4)
    def define():
        data, label = fn.readers.file(file_root=photos)
        pixels = fn.resize(fn.decoders.image(data), size=16)
        assert (repr(pixels), repr(label)) == (
            "Node(uint8[16, 16, 3] HWC)",
            "Node(int32[1], class_label)",
        )
        return {"<b>": fn.crop_mirror_normalize(pixels), "name": fn.get_property(data)}

    loader = Loader(define(), on_error="skip")
    assert repr(loader).splitlines()[:3] == [
        "Loader(batch_size=4, on_error='skip', epoch=0)",
        "  operators: readers.file, decoders.image, resize, crop_mirror_normalize, get_property",
        "  <b>: float32[3, 16, 16] CHW",
    ]
    page = loader.preview(3)._repr_html_()
    assert page.count("data:image/png") == 3 and "&lt;b&gt;" in page and "<b>" not in page
    assert loader.epoch == 0 and next(iter(loader.pipeline))["<b>"].shape == (4, 3, 16, 16)
    with pytest.raises(TypeError, match="'pin_memory'; put the operators on the GPU"):
        Loader(define(), pin_memory=True)
