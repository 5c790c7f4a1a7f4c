"""DALI's iterators for PyTorch."""

from typing import Any

import numpy as np
import torch

from headrace import Batch
from headrace.dali.pipeline import Pipeline
from headrace.dali.plugin.base_iterator import LastBatchPolicy, _DaliBaseIterator
from headrace.torch._loader import listed, stacked


def feed_ndarray(dali_tensor: Any, arr: torch.Tensor, cuda_stream: Any = None) -> torch.Tensor:
    """Copies a tensor, or a list of tensors of one shape, into `arr`."""
    source = dali_tensor.as_tensor() if hasattr(dali_tensor, "as_tensor") else dali_tensor
    is_on_host = source.__dlpack_device__()[0] == 1
    tensor = torch.from_numpy(np.asarray(source)) if is_on_host else torch.from_dlpack(source)
    if (tensor.shape, tensor.dtype) != (arr.shape, arr.dtype):
        raise ValueError(
            f"cannot copy {tensor.dtype}{list(tensor.shape)} into {arr.dtype}{list(arr.shape)}"
        )
    return arr.copy_(tensor)


class DALIGenericIterator(_DaliBaseIterator):
    """Each step is a list with a dict of tensors for each pipeline. They are never reused."""

    def __init__(
        self,
        pipelines: Pipeline | list[Pipeline],
        output_map: list[str],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: bool | str | None = False,
        fill_last_batch: bool | None = None,
        dynamic_shape: bool = False,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
        prepare_first_batch: bool = True,
    ) -> None:
        super().__init__(
            pipelines,
            size,
            reader_name,
            auto_reset,
            fill_last_batch,
            last_batch_padded,
            last_batch_policy,
        )
        self.output_map = self._output_categories = list(output_map)
        if any(len(pipe._outputs or ()) != len(set(output_map)) for pipe in self._pipes):
            raise ValueError(
                f"output_map must have a name of its own for each output, but is {output_map}"
            )

    def _converted(self, name: str, batch: Batch) -> Any:
        if batch.is_ragged:
            raise RuntimeError(
                f"output '{name}' has samples of several shapes; pad or resize them, or use "
                "DALIRaggedIterator"
            )
        return stacked(batch)

    def __next__(self) -> list[dict[str, Any]]:
        return [
            {
                name: self._converted(name, batch)[:count]
                for name, batch in zip(self.output_map, step, strict=True)
            }
            for step, count in self._next_batches()
        ]


class DALIClassificationIterator(DALIGenericIterator):
    """Its outputs are "data" and "label"."""

    def __init__(
        self, pipelines: Pipeline | list[Pipeline], *arguments: Any, **keywords: Any
    ) -> None:
        super().__init__(pipelines, ["data", "label"], *arguments, **keywords)


class DALIRaggedIterator(DALIGenericIterator):
    """`output_types` says of each output whether it is a tensor, a list, or a sparse tensor."""

    DENSE_TAG, SPARSE_LIST_TAG, SPARSE_COO_TAG = "dense", "sparse_list", "sparse_coo"

    def __init__(
        self,
        pipelines: Pipeline | list[Pipeline],
        output_map: list[str],
        size: int = -1,
        reader_name: str | None = None,
        output_types: list[str] | None = None,
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        super().__init__(pipelines, output_map, size, reader_name, *arguments, **keywords)
        self._types = dict(
            zip(output_map, output_types or [self.DENSE_TAG] * len(output_map), strict=True)
        )
        if not set(self._types.values()) <= {
            self.DENSE_TAG,
            self.SPARSE_LIST_TAG,
            self.SPARSE_COO_TAG,
        }:
            raise ValueError(
                f"output_types must be dense, sparse_list or sparse_coo, not {output_types}"
            )

    def _converted(self, name: str, batch: Batch) -> Any:
        return (
            super()._converted(name, batch)
            if self._types[name] == self.DENSE_TAG
            else listed(batch)
        )

    def __next__(self) -> list[dict[str, Any]]:
        steps = super().__next__()
        for step in steps:
            for name in (name for name in step if self._types[name] == self.SPARSE_COO_TAG):
                step[name] = _sparse(step[name])
        return steps


def _sparse(samples: list[torch.Tensor]) -> torch.Tensor:
    places = [
        [number, *place]
        for number, sample in enumerate(samples)
        for place in np.ndindex(*sample.shape)
    ]
    values = torch.cat([sample.ravel() for sample in samples])
    return torch.sparse_coo_tensor(
        torch.tensor(places, device=values.device).T, values, check_invariants=True
    )


__all__ = [
    "DALIClassificationIterator",
    "DALIGenericIterator",
    "DALIRaggedIterator",
    "LastBatchPolicy",
    "feed_ndarray",
]
