"""A pipeline in the place of a PyTorch DataLoader."""

from collections.abc import Collection, Iterator
from typing import Any, Self

import torch
import torch.utils.dlpack

from headrace import Batch, GraphError, Pipeline, Profile, _core, _ranks
from headrace._cursor import Iteration


def _stacked(batch: Batch) -> Any:
    if batch.device == "cpu":
        # Older releases of PyTorch take bool from NumPy, but not through DLPack.
        return torch.from_numpy(batch.numpy())
    # `record_stream` protects only memory that torch allocated. Without the copy, a tensor in use
    # on a second stream could be overwritten by a later step.
    with torch.cuda.device(batch.__dlpack_device__()[1]):
        return torch.utils.dlpack.from_dlpack(batch).clone()


def _listed(batch: Batch) -> list[Any]:
    if batch.device == "cpu":
        return [torch.from_numpy(sample) for sample in batch]
    return [_stacked(sample)[0] for sample in batch.samples()]


def _to_torch(held: _core.Batch, step: _core.Step, key: str | int, as_list: bool) -> Any:
    """The result's type follows from what the graph declares, and never from the step's data."""
    batch = Batch(held, step)
    is_label = batch.meaning == "class_label" and batch.dtype.kind in "iu"
    is_one_class = is_label and held.declared_shape == [1]
    # The classes of objects have no meaning of their own, and readers give them as int32.
    is_of_objects = batch.meaning in ("per_object", "padded_objects")
    holds_classes = is_label or (is_of_objects and batch.dtype == "int32")
    if as_list or held.is_per_object:
        samples = [sample[0] if is_one_class else sample for sample in _listed(batch)]
        return [sample.long() for sample in samples] if holds_classes else samples
    if batch.is_ragged:
        other = next(index for index, shape in enumerate(batch.shapes) if shape != batch.shapes[0])
        raise GraphError(
            f"output {key!r} cannot be stacked: sample {step.sample_ids[0]} is "
            f"{list(batch.shapes[0])} and sample {step.sample_ids[other]} is "
            f"{list(batch.shapes[other])}; resize or pad it, or give the Loader lists=[{key!r}]"
        )
    tensor = _stacked(batch)[:, 0] if is_one_class else _stacked(batch)
    return tensor.long() if holds_classes else tensor


class Loader:
    """Each iteration is one epoch of this rank's steps, shaped as the pipeline function's result.

    It takes the options of `headrace.pipeline`. Unless they give the shard and the GPU, an
    iteration takes them from PyTorch and the launcher's variables, at its first `next`.

    Class labels are int64, and per-object outputs such as boxes are lists of tensors. The rest are
    stacked, but for those that `lists` names, by key or by place in the tuple; True names all.
    With last_batch="pad", a step also has a mask of the real samples: under "valid" in a dict, and
    otherwise last in a tuple.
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
        self._bind(may_wait=False)

    def _shard(self) -> tuple[int, int] | None:
        return self._given.shard or _ranks.current_shard()

    def _gpu_index(self) -> int:
        choices = self._given.gpu_index, _ranks.chosen_gpu(), self._gpu_in_use
        return next((index for index in choices if index is not None), _ranks.local_gpu())

    def _bind(self, may_wait: bool = True) -> None:
        shard = self._shard()
        if shard is not None and shard[1] > 1:
            self._agreement.reach(may_wait)
        self._cursor.bind(shard, self._gpu_index(), self._agreement.seed)

    def _bind_unless_running(self) -> None:
        if self._cursor.run is None:
            self._bind()

    def _prepare_iteration(self) -> None:
        self._bind()
        # A later epoch may be read by a thread of its own, in which device 0 is current.
        self._gpu_in_use = self._cursor.options.gpu_index or None

    def __iter__(self) -> Iterator[Any]:
        return Iteration(self._cursor, self._convert, self._prepare_iteration)

    def _convert(self, step: _core.Step) -> Any:
        self.sample_ids, self.valid = step.sample_ids, step.valid
        structure = self._cursor.started().notes.structure
        outputs: dict[Any, _core.Batch] = dict(
            step.outputs if structure is dict else enumerate(held for _, held in step.outputs)
        )
        for key in self._listed:
            if key not in outputs:
                raise GraphError(f"lists names {key!r}, but the outputs are {list(outputs)}")
        tensors = {
            key: _to_torch(held, step, key, self._lists_all or key in self._listed)
            for key, held in outputs.items()
        }
        pads = self._given.last_batch.lower() == "pad"
        if pads:
            if "valid" in tensors:
                raise GraphError("last_batch 'pad' adds an output named 'valid'; rename yours")
            tensors["valid"] = torch.tensor(self.valid, dtype=torch.bool)
        if structure is dict:
            return tensors
        return tuple(tensors.values()) if structure is tuple or pads else tensors.get(0)

    def __len__(self) -> int:
        """The steps of a whole epoch, on as many ranks as there are now."""
        self._bind_unless_running()
        return self._cursor.steps_per_epoch(self._shard())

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
        return self.pipeline.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._bind()
        self.pipeline.load_state_dict(state)

    def profile(self) -> Profile:
        return self.pipeline.profile()

    def close(self) -> None:
        self.pipeline.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
