"""Other libraries that people use beside a loader."""

import albumentations
import numpy as np
import pytest
import torch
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
