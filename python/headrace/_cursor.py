"""Where a pipeline stands in its stream, and the run that goes on from there."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from headrace import _core
from headrace._graphs import Definition
from headrace._options import Options
from headrace._run import Run

STATE_VERSION = 1


class Cursor:
    """It keeps its place when its run is stopped, so a run can be replaced at any step."""

    def __init__(self, definition: Definition, options: Options) -> None:
        self.definition = definition
        self.options = options
        self.run: Run | None = None
        self.trace: _core.Trace | None = None
        self.epoch = 0
        self._start: _core.Checkpoint | None = None  # Of the next run, unless it begins `epoch`.
        self._loaded: _core.Checkpoint | None = None  # Kept until its epoch is left.
        self._was_peeked = False  # Whether the last iteration was left after one step.
        self._iteration: object | None = None  # Set while an epoch is begun and not finished.
        self._steps_taken = 0  # By that iteration.
        self._heard: int | None = None  # The epoch that a trainer has named for the next iteration.
        self._followed: int | None = None  # The one that it named for the last.
        self._before_step: _core.Checkpoint | None = None
        self._has_peers = False  # Whether it is one rank of a process group.
        self._order_seed: int | None = None  # Set if the ranks share another order than its own.

    def with_options(self, options: Options) -> "Cursor":
        other = Cursor(self.definition, options)
        other.epoch = self.epoch
        if options.seed == self.options.seed:
            other._start = self.run.core.checkpoint if self.run else self._start
            other._loaded, other._order_seed = self._loaded, self._order_seed
        return other

    @functools.cached_property
    def own_order(self) -> int:
        """The seed of the order when no other rank has a say."""
        if self.options.debug:
            return self.options.seed
        return self.definition.graph().sized(1, self.options.seed).order_seed()

    def __getstate__(self) -> dict[str, Any]:
        """A copy stands at the same place, and has no run."""
        start = self.run.core.checkpoint if self.run else self._start
        place = self.epoch, start and start.serialize(), self._order_seed
        return {"definition": self.definition, "options": self.options, "place": place}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Cursor.__init__(self, state["definition"], state["options"])
        self.epoch, start, self._order_seed = state["place"]
        self._start = start and _core.Checkpoint.deserialize(start)

    def bind(self, options: dict[str, Any], order: int | None) -> None:
        """Takes the process's place among the ranks. A run that assumed another is stopped."""
        before = self._binding()
        self.options = self.options.changed(options)
        if order is not None:
            self._has_peers = True
            self._order_seed = None if order == self.own_order else order
        if self._binding() != before:
            self._stop()

    def _binding(self) -> object:
        may_use_gpu = self.options.debug or self.definition.graph().may_use_gpu
        gpu_index = self.options.gpu_index if may_use_gpu else None
        share = tuple(self.options.shard or (0, 1)), self.options.batch_size
        return share, self.options.last_batch, gpu_index or 0, self._order_seed

    def started(self) -> Run:
        if self.run is None:
            size, seed = self.options.batch_size, self.options.seed
            options = self.options.for_core()
            options.first_epoch = self.epoch
            options.resume_from = self._start
            options.order_seed = self._order_seed
            self.trace = options.start_trace() if self.options.trace else None
            if self.options.debug:
                self.run = Run.of_function(self.definition.define, options, self.options)
            else:
                graph = self.definition.graph().sized(size, seed)
                self.run = Run.of_graph(graph, self.definition.notes, options, self.options)
        return self.run

    def _stop(self) -> None:
        if run := self.run:
            self._start, self.run = run.core.checkpoint, None
            run.close()

    def close(self) -> None:
        self._stop()
        self._iteration = None

    def steps_per_epoch(self, shard: tuple[int, int] | None) -> int:
        steps = self.started().core.steps_per_epoch(shard[1] if shard else 1)
        if steps is None:
            raise TypeError("the pipeline has no length, since it has no reader of known size")
        return steps

    def set_epoch(self, epoch: int) -> None:
        if not 0 <= operator.index(epoch) < 2**62:
            raise ValueError(f"an epoch cannot be {epoch}")
        self._heard = None
        if epoch == self.epoch and self._iteration is None:
            return
        if epoch != self.epoch:
            self._loaded = None
        if self.run is None or not self.run.seek(int(epoch), self._loaded):
            self._stop()
            self._start = self._loaded
        self.epoch, self._iteration = int(epoch), None

    def hear_epoch(self, epoch: int) -> None:
        """Like `set_epoch`, for a trainer, which may already have begun an iteration."""
        self._heard = epoch

    def follow_trainer(self) -> None:
        """A trainer that has left an epoch early may name it again, and means the next."""
        epoch = self._heard
        is_left = self._iteration is not None and self._steps_taken > 1
        if epoch is not None and not (is_left and epoch == self._followed):
            self.set_epoch(epoch)
        self._heard, self._followed = None, epoch

    def skip(self, steps: int) -> None:
        """Goes to the place after that many steps of this epoch."""
        # Only the last two steps may be short, so one is left for `take` to measure.
        world = self.options.shard[1] if self.options.shard else 1
        places = (steps - 1) * self.options.batch_size * world
        self._go_to(self.epoch, self.started().core.checkpoint.moved_to(self.epoch, places))
        self.take(self.begin())
        self._iteration = None

    def begin(self) -> object:
        """Leaves any iteration that is under way, and returns the token of a new one."""
        if self._iteration is not None:
            self._leave_iteration()
        if self.run is not None and (self.run.may_recover or self.run.is_outdated()):
            self._stop()
        self.started().begin_iteration()
        self._iteration, self._steps_taken = object(), 0
        return self._iteration

    def _leave_iteration(self) -> None:
        """The next epoch follows, unless the iteration was a peek that would do harm.

        A peek would lose the rest of a loaded epoch, or put one rank an epoch ahead of the others,
        so its step is given again. That is done only once in a row, or a loop around
        `next(iter(pipeline))` would get one batch for ever.
        """
        is_peek = self._steps_taken == 1
        is_resuming = self._loaded is not None
        if is_peek and not self._was_peeked and (is_resuming or self._has_peers):
            self.set_epoch(self.epoch)
        elif not (is_peek and is_resuming and self._checkpoint_epoch() == self.epoch):
            self.set_epoch(self.epoch + 1)
        self._was_peeked = is_peek

    def _checkpoint_epoch(self) -> int:
        return self.started().core.checkpoint.epoch

    def take(self, iteration: object) -> _core.Step | None:
        """Nothing at the end of the epoch."""
        if self._iteration is not iteration:
            raise _core.Error(
                "this iteration was ended by a newer one, set_epoch, a state or close"
            )
        try:
            self._before_step = self.started().core.checkpoint
            step = self.started().next(self.epoch)
        except BaseException:
            self._iteration = None  # The next one goes on from here, so nothing is lost.
            if self.options.debug:
                self._stop()  # The function may have been interrupted, and must run again.
            raise
        self._steps_taken += 1
        self._was_peeked = self._was_peeked and self._steps_taken == 1
        if step is None:
            self.epoch, self._iteration, self._loaded = self.epoch + 1, None, None
        return step

    def is_under_way(self, iteration: object) -> bool:
        return self._iteration is iteration

    def state(self, is_one_behind: bool = False) -> dict[str, Any]:
        before = self._before_step if is_one_behind and self._iteration else None
        stored = (before or self.started().core.checkpoint).serialize()
        return {"version": STATE_VERSION, "epoch": self.epoch, "checkpoint": stored.hex()}

    def load(self, state: dict[str, Any]) -> None:
        """Keeps its place if the state is refused."""
        epoch, checkpoint = _parsed(state)
        self._go_to(epoch, checkpoint)
        self._loaded, self._was_peeked, self._heard = checkpoint, False, None

    def _go_to(self, epoch: int, checkpoint: _core.Checkpoint) -> None:
        if self.run is None or not self.run.seek(epoch, checkpoint):
            self._stop()
            before = self.epoch, self._start
            self.epoch, self._start = epoch, checkpoint
            try:
                self.started()
            except BaseException:
                self.epoch, self._start = before
                raise
        self.epoch, self._iteration = epoch, None


def _parsed(state: dict[str, Any]) -> tuple[int, _core.Checkpoint]:
    try:
        if state["version"] != STATE_VERSION:
            raise _core.CheckpointError(
                f"the state has version {state['version']}; this release reads {STATE_VERSION}"
            )
        epoch, stored = operator.index(state["epoch"]), bytes.fromhex(state["checkpoint"])
    except (KeyError, TypeError, ValueError) as error:
        raise _core.CheckpointError(f"this is not what state_dict() gave: {error!r}") from None
    return epoch, _core.Checkpoint.deserialize(stored)


class Iteration(Iterator[Any]):
    """The steps of one epoch. Which epoch that is, and for which rank, its first `next` decides.

    A generator would not do: once it has raised, it ends, which would pass for the epoch's end.
    """

    def __init__(
        self,
        cursor: Cursor,
        convert: Callable[[_core.Step], Any],
        prepare: Callable[[], None] = lambda: None,
        finish: Callable[[], None] = lambda: None,
    ) -> None:
        self._cursor = cursor
        self._convert = convert
        self._prepare = prepare
        self._finish = finish
        self._token: object | None = None
        self._has_ended = False

    def __next__(self) -> Any:
        if self._has_ended:
            raise StopIteration
        if self._token is None:
            self._prepare()
            self._token = self._cursor.begin()
        was_under_way = self._cursor.is_under_way(self._token)
        try:
            step = self._cursor.take(self._token)
        except BaseException:
            if was_under_way:
                self._token = None  # Another `next` tries again.
            raise
        if step is None:
            self._has_ended = True
            self._finish()
            raise StopIteration
        return self._convert(step)
