"""Runs a Hugging Face tokenizer once over Parquet text, into files for examples/tokens.yaml.

python examples/tokenize_text.py TEXT OUT --tokenizer openai-community/gpt2

Run it again after an interruption, and it makes only the shards that are missing. To use --nodes,
start each with this folder on its PYTHONPATH, and with `--python-module tokenize_text`.
"""

import argparse
import functools
import importlib
import os
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import headrace as hr
from headrace import fn


@functools.cache
def tokenizer_named(name: str) -> Any:
    return Tokenizer.from_file(name) if os.path.isfile(name) else Tokenizer.from_pretrained(name)


class Encoder:
    """It holds only a name, so each worker loads the tokenizer for itself."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, text: str) -> Any:
        return np.array(tokenizer_named(self.name).encode(text).ids, np.int32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", help="Parquet files, such as hf://datasets/OWNER/NAME/data")
    parser.add_argument("out")
    parser.add_argument("--tokenizer", required=True, help="a name on the Hub, or a tokenizer.json")
    parser.add_argument("--column", default="text")
    parser.add_argument("--end", default="<|endoftext|>", help="the token that ends a document")
    parser.add_argument("--nodes")
    parser.add_argument("--key-file")
    args = parser.parse_args()
    tokenizer = tokenizer_named(args.tokenizer)
    if (end := tokenizer.token_to_id(args.end)) is None:
        parser.error(f"the tokenizer has no token {args.end}")

    @hr.pipeline(batch_size=256, nodes=args.nodes, key_file=args.key_file)
    def tokenized() -> Any:
        text = fn.readers.parquet(paths=args.text, columns=args.column, null_value=0)
        encoder = Encoder(args.tokenizer)
        tokens = fn.python_function(text, function=encoder, dtype="int32", ndim=1, place="python")
        dtype = "uint16" if tokenizer.get_vocab_size() <= 1 << 16 else "int32"
        fn.writers.tokens(tokens, path=args.out, dtype=dtype, document_end=end)

    with tokenized() as pipeline:
        for _ in pipeline:
            pass


if __name__ == "__main__":
    # A node finds a class by its module's name, which cannot be `__main__`.
    importlib.import_module("tokenize_text").main()
