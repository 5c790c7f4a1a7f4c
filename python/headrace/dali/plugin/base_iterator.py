"""Cuts the stream of one or more pipelines into epochs."""

import contextlib
import enum
import warnings
from typing import TYPE_CHECKING, Any

from headrace import Batch
from headrace.dali._running import readers_among
from headrace.dali.pipeline import Pipeline

if TYPE_CHECKING:
    from typing_extensions import Self


class LastBatchPolicy(enum.Enum):
    FILL = 0
    DROP = 1
    PARTIAL = 2


class _DaliBaseIterator:
    """With `reader_name`, an epoch is the readers' own. Otherwise `size` samples make one."""

    def __init__(
        self,
        pipelines: Pipeline | list[Pipeline],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: bool | str | None = False,
        fill_last_batch: bool | None = None,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
        prepare_first_batch: bool = True,
    ) -> None:
        self._pipes = pipelines if isinstance(pipelines, list) else [pipelines]
        self.batch_size = self._pipes[0].max_batch_size
        if any(pipe.max_batch_size != self.batch_size for pipe in self._pipes):
            raise ValueError("all pipelines must have one batch size")
        if auto_reset not in (True, False, None, "yes", "no"):
            raise ValueError(f"auto_reset must be yes or no, not {auto_reset!r}")
        if not isinstance(last_batch_policy, LastBatchPolicy):
            raise TypeError(
                f"last_batch_policy must be a LastBatchPolicy, not {last_batch_policy!r}"
            )
        if size == 0 or (reader_name and size > 0):
            raise ValueError("give a size above 0, or else a reader_name")
        if fill_last_batch is not None:
            last_batch_policy = LastBatchPolicy.FILL if fill_last_batch else LastBatchPolicy.PARTIAL
        self._policy = last_batch_policy
        self._auto_reset = auto_reset in (True, "yes")
        self._size = int(size)
        self._has_ended = self._trims_padding = False
        for pipe in self._pipes:
            pipe.build()
        self._follows_readers = bool(reader_name) or self._is_size_of_an_epoch()
        if self._follows_readers:
            self._follow_readers(reader_name)

    def _is_size_of_an_epoch(self) -> bool:
        """Programs give a rank's share of the dataset, rounded either way."""
        first = self._pipes[0]
        if self._size < 0 or not readers_among(first._calls):
            return False
        meta = next(iter(first.reader_meta().values()))
        share = meta["epoch_size"] * len(self._pipes) / meta["number_of_shards"]
        return bool(abs(self._size - share) < len(self._pipes))

    def _follow_readers(self, name: str | None) -> None:
        for pipe in self._pipes:
            reading = pipe._reading(name)
            shards = (reading.engine.options.shard or (0, 1))[1]
            mode = {"FILL": "pad", "DROP": "drop", "PARTIAL": "partial"}[self._policy.name]
            # The engine gives no rank an empty batch, which DALI does if nothing is left for it.
            if (
                mode == "partial"
                and shards > 1
                and (self.batch_size == 1 or reading.dataset_size() < shards)
            ):
                mode, self._trims_padding = "pad", True
            reading.end_epochs_by(mode)
        samples, is_dropping = reading.dataset_size(), self._policy == LastBatchPolicy.DROP
        self._steps = len(reading.engine)
        if name:
            is_padded = pipe.reader_meta(name)["pad_last_batch"]
            share = -(-samples // shards) if is_padded else self._steps * self.batch_size
            self._size = samples // shards if is_dropping else share

    @property
    def size(self) -> int:
        return self._size

    def __len__(self) -> int:
        if self._follows_readers:
            return self._steps
        if self._size < 0:
            raise TypeError("the iterator has no length; give it a reader_name or a size")
        whole, rest = divmod(self._size, self._step_size)
        return whole + (rest > 0 and self._policy != LastBatchPolicy.DROP)

    @property
    def _step_size(self) -> int:
        return int(self._pipes[0].max_batch_size * len(self._pipes))

    @property
    def _is_at_end(self) -> bool:
        taken = self._pipes[0]._steps_taken
        return self._has_ended or (self._size > 0 and taken >= _DaliBaseIterator.__len__(self))

    def __iter__(self) -> "Self":
        if self._is_at_end:
            self.reset()
        return self

    def _next_batches(self) -> list[tuple[list[Batch], int]]:
        """For each pipeline, its outputs and how many of their samples count."""
        try:
            if self._has_ended or (not self._follows_readers and self._is_at_end):
                raise StopIteration
            steps = [
                pipe._step() if self._follows_readers else pipe._endless_step()
                for pipe in self._pipes
            ]
            if steps[0] is None:
                raise StopIteration
        except StopIteration:
            self._has_ended = True
            if self._auto_reset:
                self.reset()
            raise
        counted = []
        left = self._size - self._pipes[0]._steps_taken * self._step_size
        for pipe, step in zip(self._pipes, steps, strict=True):
            if step is None:
                raise RuntimeError("the epochs of the pipelines differ in length")
            pipe._steps_taken += 1
            count = len(step[0])
            if self._trims_padding:
                count = sum(step[0].valid) if step[0]._step else count
            elif (
                self._policy == LastBatchPolicy.PARTIAL
                and not self._follows_readers
                and self._size > 0
            ):
                count = max(min(count, left), 0)
            left -= count
            counted.append((step, count))
        return counted

    def reset(self) -> None:
        """Begins the next epoch. As in DALI, it does nothing in the middle of one."""
        if not self._is_at_end and self._size > 0:
            if self._pipes[0]._steps_taken:
                warnings.warn("an iterator cannot be reset before its epoch ends", stacklevel=2)
            return
        drops_a_step = (
            self._policy == LastBatchPolicy.DROP and self._size > 0 and self._size % self._step_size
        )
        for pipe in self._pipes:
            if self._follows_readers and not self._has_ended:
                while pipe._step() is not None:
                    pass
            elif not self._follows_readers and drops_a_step:
                with contextlib.suppress(StopIteration):
                    pipe._endless_step()
            pipe.reset()
            pipe._steps_taken = 0
        self._has_ended = False

    def __next__(self) -> Any:
        raise NotImplementedError

    def next(self) -> Any:
        return self.__next__()

    def checkpoints(self) -> list[str]:
        return [pipe.checkpoint() for pipe in self._pipes]
