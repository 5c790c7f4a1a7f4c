"""usage: table_peers.py TASK DATA WORKERS STEPS. Prints steps per second, or writes the data."""

import itertools
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

EXAMPLES = Path(__file__).parents[2] / "examples"
SEQUENCE_LENGTH = 1024
FILES = 4
# How `datasets` has written images: until September 2025, and from its release 4.6.
LAYOUTS: dict[str, dict[str, Any]] = {
    "old": {"row_group_size": 100},
    "new": {
        "compression": {"label": "snappy", "image.bytes": "none"},
        "use_dictionary": ["label"],
        "write_page_index": True,
        "use_content_defined_chunking": True,
        "row_group_size": 900,
    },
}


def write_layouts(photos: Path) -> None:
    import datasets
    import pyarrow.parquet as pq

    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(1)})
    images = [{"bytes": file.read_bytes(), "path": file.name} for file in sorted(photos.iterdir())]
    table = datasets.Dataset.from_dict(
        {"image": images, "label": [0] * len(images)}, features
    ).data.table
    size = -(-len(images) // FILES)
    for name, options in LAYOUTS.items():
        (photos.parent / name).mkdir()
        for number in range(FILES):
            path = photos.parent / name / f"{number}.parquet"
            pq.write_table(table.slice(number * size, size), path, **options)


def streaming(folder: str, workers: int) -> Iterable[Any]:
    import datasets
    from torchvision import transforms

    steps = [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
    ]
    transform = transforms.Compose(
        [*steps, transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
    )
    files = [f"{folder}/{number}.parquet" for number in range(FILES)]
    rows = datasets.IterableDataset.from_parquet(files).shuffle(seed=1)
    rows = rows.map(lambda row: {"image": transform(row["image"].convert("RGB"))})
    loader: Iterable[Any] = DataLoader(rows, 64, num_workers=workers, persistent_workers=True)
    return loader


class MappedTokens:
    """Megatron's way: a shuffled order of documents, and where each starts in the joined tokens."""

    def __init__(self, prefix: str) -> None:
        count = int(np.fromfile(f"{prefix}.idx", "int64", 1, offset=18)[0])
        lengths = np.fromfile(f"{prefix}.idx", "int32", count, offset=34).astype("int64")
        order = np.random.default_rng(1).permutation(count)
        self.tokens = np.asarray(np.memmap(f"{prefix}.bin", "uint16", "r"))
        self.sources = (np.cumsum(lengths) - lengths)[order]
        self.starts = np.concatenate([[0], np.cumsum(lengths[order])])
        places = np.arange(0, self.starts[-1] - SEQUENCE_LENGTH + 1, SEQUENCE_LENGTH)
        self.first_documents = np.searchsorted(self.starts, places, "right") - 1
        self.counting = np.arange(SEQUENCE_LENGTH)

    def __len__(self) -> int:
        return len(self.first_documents)

    def __getitem__(self, index: int) -> dict[str, Any]:
        tokens, positions, segments = np.empty((3, SEQUENCE_LENGTH), "int64")
        first = document = int(self.first_documents[index])
        filled = 0
        while filled < SEQUENCE_LENGTH:
            place = index * SEQUENCE_LENGTH + filled
            size = min(int(self.starts[document + 1]) - place, SEQUENCE_LENGTH - filled)
            source = int(self.sources[document]) + place - int(self.starts[document])
            tokens[filled : filled + size] = self.tokens[source : source + size]
            positions[filled : filled + size] = self.counting[:size]
            segments[filled : filled + size] = document - first + 1
            filled, document = filled + size, document + 1
        return {"tokens": tokens, "positions": positions, "segments": segments}


def mapped(prefix: str, workers: int) -> Iterable[Any]:
    dataset: Any = MappedTokens(prefix)
    loader: Iterable[Any] = DataLoader(
        dataset, 8, shuffle=True, num_workers=workers, persistent_workers=True
    )
    return loader


def own_loader(prefix: str, threads: int) -> Iterable[Any]:
    import headrace as hr
    from headrace.torch import Loader

    return Loader(hr.load(EXAMPLES / "tokens.yaml", {"data": prefix}), threads=threads)


LOADERS: dict[str, Callable[[str, int], Iterable[Any]]] = {
    "streaming": streaming,
    "mapped": mapped,
    "loader": own_loader,
}


def main(task: str, data: str, workers: str, steps: str) -> None:
    if task == "write":
        write_layouts(Path(data))
        print("written")
        return
    batches = itertools.chain.from_iterable(itertools.repeat(LOADERS[task](data, int(workers))))
    next(batches)  # The start of the workers is not timed.
    start = time.monotonic()
    for _ in range(int(steps)):
        next(batches)
    print(int(steps) / (time.monotonic() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
