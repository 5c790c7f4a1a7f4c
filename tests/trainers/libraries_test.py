"""Other libraries that people use beside a loader."""

import os
import subprocess
import sys

import albumentations
import datasets
import numpy as np
import pytest
import torch
from conftest import ROOT
from support import pipeline_of, run_script
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.utils.data import ConcatDataset, Subset
from transformers import DataCollatorWithPadding, PreTrainedTokenizerFast

import headrace as hr
from headrace import fn
from headrace.torch import DataLoader, Loader

AUGMENT = albumentations.Compose([albumentations.RandomCrop(2, 2), albumentations.GaussNoise(p=1)])


class Augmented:
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return self.augmented()

    def augmented(self):
        return AUGMENT(image=np.arange(192, dtype=np.uint8).reshape(8, 8, 3))["image"]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_albumentations_draws_by_sample():
    def two_passes(workers):
        torch.manual_seed(0)
        loader = DataLoader(ConcatDataset([Subset(Augmented(), range(12))]), 2, num_workers=workers)
        return [image.numpy().tobytes() for batch in [*loader, *loader] for image in batch]

    expected = two_passes(1)
    assert two_passes(3) == two_passes(0) == expected and len(set(expected)) == 24


@pytest.fixture
def tokenizer():
    words = Tokenizer(models.WordLevel({"_": 0, "a": 1, "dog": 2}, unk_token="_"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=words, pad_token="_")


def test_a_tokenizer_serves_a_pipeline_and_a_collate_fn(tokenizer):
    texts = ["a dog", "dog"]

    @hr.pipeline(batch_size=2)
    def define():
        tokens = fn.python_function(fn.external_source(texts), function=tokenizer)
        return {name: fn.pad_to_batch(values) for name, values in tokens.items()}

    collate = DataCollatorWithPadding(tokenizer)
    samples = [tokenizer(text) for text in texts]
    (collated,) = DataLoader(samples, 2, num_workers=1, collate_fn=collate)
    assert type(collated) is type(collate(samples))
    for batch in (next(iter(Loader(define()))), collated):
        assert batch["input_ids"].tolist() == [[1, 2], [2, 0]]
        assert batch["attention_mask"].tolist() == [[1, 1], [1, 0]]


def test_numpy_gets_bfloat16():
    def define(x):
        return fn.python_function(fn.cast(x, dtype="bfloat16"), function=lambda v: v + v)

    (batch,) = pipeline_of(define)
    assert batch.dtype.name == "bfloat16" and batch.numpy().tolist() == [0, 2, 4, 6]
    assert torch.from_dlpack(batch).dtype == torch.bfloat16


def test_jax_takes_a_step():
    text = """
        os.environ["JAX_PLATFORMS"] = "cpu"
        import jax
        def define():
            x = fn.cast(fn.readers.range(count=2), dtype="bfloat16")
            return {"x": [x], "text": fn.external_source(["a", "b"])}
        (step,) = hr.pipeline(define, batch_size=2)()
        moved = jax.device_put(step)
        print(repr(moved["x"][0]), moved["text"], jax.numpy.asarray(step["x"][0]).shape)"""
    assert run_script(text) == "Array([0, 1], dtype=bfloat16) ['a', 'b'] (2,)"


def test_raw_text_is_tokenized_once_here_or_on_nodes(tmp_path, pool, monkeypatch):
    words = ["<|endoftext|>", "keep", "the", "gpus", "fed"]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, words[0]))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    lines = [" ".join(words[1 : 2 + number % 4]) for number in range(600)]
    datasets.Dataset.from_dict({"text": lines}).to_parquet(tmp_path / "text.parquet")
    monkeypatch.setenv("PYTHONPATH", f"{os.environ['PYTHONPATH']}:{ROOT / 'examples'}")
    pool.add(f"--python={sys.executable}", "--python-module=tokenize_text")
    script = [
        sys.executable,
        "-B",
        ROOT / "examples" / "tokenize_text.py",
        tmp_path / "text.parquet",
    ]
    for out, flags in (("here", []), ("there", pool.flags)):
        subprocess.run(
            [*script, tmp_path / out, f"--tokenizer={tmp_path / 'tokenizer.json'}", *flags],
            check=True,
        )
        (step,) = Loader(hr.load(ROOT / "examples" / "tokens.yaml", {"data": str(tmp_path / out)}))
        found = step["tokens"][step["segments"] > 0]
        assert found.bincount().tolist() == [600, 600, 450, 300, 150]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_what_datasets_holds_and_writes_is_read(photos, tmp_path):
    files = sorted(photos.rglob("*.jpg"))
    features = datasets.Features(
        image=datasets.Image(), label=datasets.ClassLabel(names=["a", "b"])
    )
    columns = {"image": [{"bytes": file.read_bytes(), "path": None} for file in files]}
    rows = datasets.Dataset.from_dict(columns | {"label": [0, 1] * 10}, features)
    rows.to_parquet(tmp_path / "a.parquet")

    @hr.pipeline(batch_size=20)
    def native():
        return fn.readers.parquet(
            paths=tmp_path / "a.parquet", columns=["image", "label"], random_shuffle=True
        )

    ((images, labels),) = Loader(native(), lists=[0])
    found = {bytes(image.numpy()): int(label) for image, label in zip(images, labels, strict=True)}
    assert found == {file.read_bytes(): number % 2 for number, file in enumerate(files)}

    def crop(batch):
        return {
            "pixels": [np.array(image)[:8, :8] for image in batch["image"]],
            "label": batch["label"],
        }

    loader = DataLoader(rows.with_transform(crop), 6, num_workers=2)
    for ours, theirs in zip(
        loader, torch.utils.data.DataLoader(rows.with_transform(crop), 6), strict=True
    ):
        assert all(torch.equal(ours[name], theirs[name]) for name in theirs)
    assert (
        "in 2 worker processes" in loader.explain()
        and "a datasets.Dataset decodes in" in loader.explain()
    )
