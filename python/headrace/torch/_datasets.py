"""Looks through PyTorch's wrappers of datasets, and recognizes torchvision's folders."""

import bisect
import operator
import sys
from collections.abc import Iterator
from typing import Any

from torch.utils.data import ConcatDataset, Subset

from headrace.torch import _annotated


def parts_of(dataset: Any) -> Iterator[Any]:
    """The datasets within any Subset and ConcatDataset. A subclass of those is a part itself."""
    if type(dataset) is Subset:
        yield from parts_of(dataset.dataset)
    elif type(dataset) is ConcatDataset:
        for inner in dataset.datasets:
            yield from parts_of(inner)
    else:
        yield dataset


def locate(dataset: Any, index: Any) -> tuple[Any, Any]:
    """The part that `dataset[index]` comes from, and the index there."""
    if type(dataset) is Subset:
        return locate(dataset.dataset, dataset.indices[index])
    if type(dataset) is not ConcatDataset:
        return dataset, index
    place = range(len(dataset))[operator.index(index)]
    number = bisect.bisect_right(dataset.cumulative_sizes, place)
    start = dataset.cumulative_sizes[number - 1] if number else 0
    return locate(dataset.datasets[number], place - start)


def takes_index_lists(dataset: Any) -> bool:
    """A Subset has `__getitems__` too, but only passes the list on."""
    if type(dataset) is Subset:
        return takes_index_lists(dataset.dataset)
    return callable(getattr(dataset, "__getitems__", None))


def why_no_folder(part: Any) -> str | None:
    """Nothing if `part[index]` is known to open an image with Pillow and transform it."""
    module = sys.modules.get("torchvision.datasets.folder")
    name = type(part).__name__
    if type(part).__module__.startswith("datasets."):
        return f"a datasets.{name} decodes in Python; readers.parquet reads its files natively"
    if module is None or not isinstance(part, module.DatasetFolder):
        return f"{name} is not torchvision's ImageFolder or DatasetFolder"
    is_exact = type(part) in (module.ImageFolder, module.DatasetFolder)
    if not is_exact or type(part).__getitem__.__module__ != module.__name__:
        return f"{name} is not torchvision's own class, and so may load in another way"
    uses_pillow = sys.modules["torchvision"].get_image_backend() == "PIL"
    if part.loader is not module.pil_loader and not (
        part.loader is module.default_loader and uses_pillow
    ):
        return f"the {name} has a loader other than Pillow's"
    return None


def path_and_target(part: Any, index: Any) -> tuple[Any, Any]:
    """Of a folder or an annotated dataset. The target of the latter is loaded later."""
    if _annotated.kind_of(part):
        return _annotated.path_of(part, index), None
    path, target = part.samples[index]
    return path, target


def describe(dataset: Any, index: Any) -> str:
    """Names a sample in an error, with its file if it has one."""
    try:
        part, inner = locate(dataset, index)
        module: Any = sys.modules.get("torchvision.datasets.folder")
        if _annotated.kind_of(part) or (module and isinstance(part, module.DatasetFolder)):
            return f"sample {index} ({path_and_target(part, inner)[0]})"
    except (LookupError, TypeError):
        pass
    return f"sample {index!r}"
