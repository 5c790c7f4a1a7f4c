"""A pipeline in the place of a PyTorch DataLoader."""

from collections.abc import Iterator
from typing import Any, Self

import torch
import torch.distributed
import torch.utils.dlpack

from headrace import Batch, GraphError, Pipeline, Profile


def to_torch(batch: Batch) -> Any:
    """A tensor that shares the batch's memory, or a list of tensors if the batch is ragged."""
    if batch.device == "cpu":
        # Older releases of PyTorch take bool from NumPy, but not through DLPack.
        arrays = batch.numpy()
        return list(map(torch.from_numpy, arrays)) if batch.is_ragged else torch.from_numpy(arrays)
    if batch.is_ragged:
        return [torch.utils.dlpack.from_dlpack(sample)[0] for sample in batch.samples()]
    return torch.utils.dlpack.from_dlpack(batch)


class Loader:
    """Each iteration is one epoch of this rank's steps, shaped as the pipeline function's result.

    It takes the options of `headrace.pipeline`. The shard comes from torch.distributed and the GPU
    from torch.cuda, unless they are given. With last_batch="pad", a step also has a mask of the
    real samples: under "valid" in a dict, and otherwise last in a tuple.
    """

    def __init__(self, pipeline: Pipeline, **options: Any) -> None:
        if not isinstance(pipeline, Pipeline):
            raise TypeError("a Loader takes a Pipeline; call the decorated function to get one")
        distributed = torch.distributed
        if (
            pipeline.options.shard is None
            and distributed.is_available()
            and distributed.is_initialized()
        ):
            options.setdefault("shard", (distributed.get_rank(), distributed.get_world_size()))
        if pipeline.options.gpu_index is None and torch.cuda.is_initialized():
            options.setdefault("gpu_index", torch.cuda.current_device())
        self.pipeline = pipeline.with_options(**options)
        self.sample_ids: list[int] = []  # Of the last step.

    def __iter__(self) -> Iterator[Any]:
        return map(self._convert, self.pipeline)

    def _convert(self, step: Any) -> Any:
        batches = (
            list(step.values())
            if isinstance(step, dict)
            else step
            if isinstance(step, tuple)
            else [step]
        )
        self.sample_ids = batches[0].sample_ids
        pads = self.pipeline.options.last_batch.lower() == "pad"
        if isinstance(step, dict):
            tensors = {name: to_torch(batch) for name, batch in step.items()}
            if pads and "valid" in step:
                raise GraphError("last_batch 'pad' adds an output named 'valid'; rename yours")
            if pads:
                tensors["valid"] = torch.from_numpy(batches[0].valid)
            return tensors
        if isinstance(step, Batch) and not pads:
            return to_torch(step)
        return (*map(to_torch, batches), *([torch.from_numpy(batches[0].valid)] if pads else []))

    def __len__(self) -> int:
        return len(self.pipeline)

    @property
    def epoch(self) -> int:
        """The one that is under way, or else that the next iteration gives."""
        return self.pipeline.epoch

    def set_epoch(self, epoch: int) -> None:
        self.pipeline.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Any one rank can save it for all."""
        return self.pipeline.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.pipeline.load_state_dict(state)

    def profile(self) -> Profile:
        return self.pipeline.profile()

    def close(self) -> None:
        self.pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
