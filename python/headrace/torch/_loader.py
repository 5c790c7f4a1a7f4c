"""A pipeline in the place of a PyTorch DataLoader."""

import copy
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.utils.dlpack

from headrace import Batch, GraphError, Pipeline, Profile, _core
from headrace._cursor import Iteration
from headrace._preview import Preview
from headrace.torch import _lightning, _ranks
from headrace.torch._accelerate import Rebuildable
from headrace.torch._facade import EpochListener, Samples, Steps
from headrace.torch._samplers import Chain, is_accelerates

if TYPE_CHECKING:
    from typing_extensions import Self


def _from_host(held: _core.Batch) -> Any:
    # Older releases of PyTorch take bool from NumPy, but not through DLPack.
    tensor = torch.from_numpy(np.asarray(held.stacked().export()))
    return tensor.view(torch.bfloat16) if held.dtype == "bfloat16" else tensor


def stacked(batch: Batch) -> Any:
    if batch.device == "cpu":
        return _from_host(batch._held)
    # `record_stream` protects only memory that torch allocated. Without the copy, a tensor in use
    # on a second stream could be overwritten by a later step.
    with torch.cuda.device(batch.__dlpack_device__()[1]):
        return torch.utils.dlpack.from_dlpack(batch).clone()


def listed(batch: Batch) -> list[Any]:
    return [stacked(sample)[0] for sample in batch.samples()]


def _to_torch(held: _core.Batch, step: _core.Step, key: str | int, as_list: bool) -> Any:
    """The result's type follows from what the graph declares, and never from the step's data."""
    batch = Batch(held, step)
    if batch.meaning == "text":
        return list(batch)
    is_label = batch.meaning == "class_label"
    is_one_class = is_label and held.declared_shape == [1]
    # The classes of objects have no meaning of their own, and readers give them as int32.
    is_of_objects = batch.meaning in ("per_object", "padded_objects")
    holds_classes = is_label or (is_of_objects and held.dtype == "int32")
    if as_list or held.is_per_object:
        samples = [sample[0] if is_one_class else sample for sample in listed(batch)]
        return [sample.long() for sample in samples] if holds_classes else samples
    if batch.is_ragged:
        other = next(index for index, shape in enumerate(batch.shapes) if shape != batch.shapes[0])
        raise GraphError(
            f"output {key!r} cannot be stacked: sample {step.sample_ids[0]} is "
            f"{list(batch.shapes[0])} and sample {step.sample_ids[other]} is "
            f"{list(batch.shapes[other])}; resize or pad it, or give the Loader lists=[{key!r}]"
        )
    tensor = stacked(batch)[:, 0] if is_one_class else stacked(batch)
    return tensor.long() if holds_classes else tensor


class Loader(Rebuildable):
    """Each iteration is one epoch of this rank's steps, shaped as the pipeline function's result.

    It takes the options of `headrace.pipeline`. Unless they give the shard and the GPU, an
    iteration takes them from PyTorch and the launcher's variables, at its first `next`.

    Class labels are int64, text is a list of strings, and per-object outputs such as boxes are
    lists of tensors. The rest are stacked, but for those that `lists` names, by key or by place in
    the tuple; True names all. With last_batch="pad", a step also has a mask of the real samples:
    under "valid" in a dict, and otherwise last in a tuple.
    """

    def __init__(
        self, pipeline: Pipeline, *, lists: bool | Collection[str | int] = False, **options: Any
    ) -> None:
        if not isinstance(pipeline, Pipeline):
            raise TypeError("a Loader takes a Pipeline; call the decorated function to get one")
        if isinstance(lists, str) or not isinstance(lists, bool | Collection):
            raise TypeError(f"lists must be True or a list of outputs, such as [{lists!r}]")
        self.pipeline = pipeline.with_options(**options)
        self.sample_ids: list[int] = []  # Of the last step.
        self.valid: list[bool] = []  # False where the last step has padding or a replacement.
        self._lists_all = lists is True
        self._listed = () if isinstance(lists, bool) else tuple(lists)
        self._cursor = self.pipeline._cursor
        self._given = self.pipeline.options
        self._gpu_in_use: int | None = None
        self._agreement = _ranks.OrderAgreement(self._cursor.own_order)
        self._imposed: dict[str, Any] = {}  # The options that Accelerate has chosen.
        self._skipped_steps = 0
        self._has_given_steps = False
        self.batch_size = self._given.batch_size
        self.drop_last = self._given.last_batch.lower() == "drop"
        self.dataset = Samples(self._cursor)
        self.sampler = EpochListener(self._cursor)
        self.batch_sampler: Any = Steps(self._cursor, self.batch_size, self.drop_last)
        self._bind(may_wait=False)

    def _shard(self) -> tuple[int, int] | None:
        return self._given.shard or self._imposed.get("shard") or _ranks.current_shard()

    def _gpu_index(self) -> int:
        choices = self._given.gpu_index, _ranks.chosen_gpu(), self._gpu_in_use
        return next((index for index in choices if index is not None), _ranks.local_gpu())

    def _bind(self, may_wait: bool = True) -> None:
        shard = self._shard()
        if shard is not None and shard[1] > 1:
            self._agreement.reach(may_wait)
        own = {"batch_size": self._given.batch_size, "last_batch": self._given.last_batch}
        place = {"shard": shard, "gpu_index": self._gpu_index()}
        self._cursor.bind(own | self._imposed | place, self._agreement.seed)

    def _bind_unless_running(self) -> None:
        if self._cursor.run is None:
            self._bind()

    def _prepare_iteration(self) -> None:
        self._bind()
        # A later epoch may be read by a thread of its own, in which device 0 is current.
        self._gpu_in_use = self._cursor.options.gpu_index or None
        self._cursor.follow_trainer()
        if self._skipped_steps:
            self._cursor.skip(self._skipped_steps)

    def _finish_iteration(self) -> None:
        if self._after_pass and self._has_given_steps:
            self._after_pass(self, self.epoch - 1)

    def __iter__(self) -> Iterator[Any]:
        return Iteration(
            self._cursor, self._convert, self._prepare_iteration, self._finish_iteration
        )

    def _convert(self, step: _core.Step) -> Any:
        self.sample_ids, self.valid, self._has_given_steps = step.sample_ids, step.valid, True
        structure = self._cursor.started().notes.structure_of(step)
        # An output within a container is named by the container's key, or by its whole path.
        names = [
            (*(path or (0,))[:1], *([".".join(map(str, path))] if len(path) > 1 else []))
            for path in structure.paths()
        ]
        known = list(dict.fromkeys(name for each in names for name in each))
        for key in self._listed:
            if key not in known:
                raise GraphError(f"lists names {key!r}, but the outputs are {known}")
        result = structure.filled(
            _to_torch(held, step, keys[-1], self._lists_all or any(map(self._listed.count, keys)))
            for keys, (_, held) in zip(names, step.outputs, strict=True)
        )
        if self._given.last_batch.lower() != "pad":
            return result
        valid = torch.tensor(self.valid, dtype=torch.bool)
        if structure.kind is not dict:
            is_several = result is None or isinstance(result, tuple)
            return (*(result or ()), valid) if is_several else (result, valid)
        if "valid" in result:
            raise GraphError("last_batch 'pad' adds an output named 'valid'; rename yours")
        return result | {"valid": valid}

    def __len__(self) -> int:
        """The steps of a whole epoch, on as many ranks as there are now."""
        if self._cursor.run is None or self._imposed:
            self._bind()
        return max(0, self._cursor.steps_per_epoch(self._shard()) - self._skipped_steps)

    def __repr__(self) -> str:
        return self.pipeline._described("Loader", self._given)

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """The one that is under way, or else that the next iteration gives."""
        return self.pipeline.epoch

    def set_epoch(self, epoch: int) -> None:
        self.pipeline.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Any one rank can save it for all."""
        self._bind_unless_running()
        is_ahead = _lightning.is_saving() and self._cursor.started().core.dataset_size is None
        return self._cursor.state(is_one_behind=is_ahead)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._bind()
        self.pipeline.load_state_dict(state)

    def profile(self) -> Profile:
        return self.pipeline.profile()

    def preview(self, count: int = 8) -> Preview:
        return self.pipeline.preview(count)

    def close(self) -> None:
        self.pipeline.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_after_pass": None}

    def _rebuilt(self, dataset: Any, keywords: dict[str, Any]) -> "Loader":
        """The copy shares this one's pipeline, and does as Accelerate's wrappers say."""
        other = copy.copy(self)
        other.batch_sampler = keywords["batch_sampler"]
        other._after_pass, other._has_given_steps = self._after_pass, False
        chain = Chain(other.batch_sampler)
        other._skipped_steps = chain.skipped
        if is_accelerates(sharing := chain.source, "BatchSamplerShard"):
            other._imposed = {"shard": chain.shard}
            if sharing.split_batches:
                other._imposed["batch_size"] = self.batch_size // sharing.num_processes
            # `gather_for_metrics` needs equal batches, and cuts the padding off itself.
            if sharing.even_batches and not self.drop_last:
                other._imposed["last_batch"] = "pad"
        return other

    def _for_accelerate(self, number: int, processes: int) -> "Loader":
        # Unless Accelerate shares it out, all ranks get the same data, as when a model is split.
        other = copy.copy(self)
        other._imposed = {"shard": (0, 1)}
        return other

    def _epoch_state(self) -> dict[str, Any]:
        return {"epoch": self.epoch}

    def _load_epoch_state(self, state: dict[str, Any]) -> None:
        self.set_epoch(state["epoch"])
