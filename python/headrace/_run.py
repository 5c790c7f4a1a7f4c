"""A pipeline that has been started: its threads, and the Python that they call."""

import atexit
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from headrace import _core
from headrace._batch import to_tensor
from headrace._callbacks import Callback, Callbacks, Source, Tensors
from headrace._context import Context, Notes
from headrace._faults import fault_of
from headrace._options import Options
from headrace._streams import Stream
from headrace._workers import by_name
from headrace._workers.seeding import Seeder, generators_restored
from headrace._workers.team import Team

if TYPE_CHECKING:
    from typing_extensions import Self

KEPT_CAUSES = 64

_runs: "weakref.WeakSet[Any]" = weakref.WeakSet()
_exiting = threading.Event()


def close_at_exit(run: Any) -> None:
    _runs.add(run)
    if _exiting.is_set():
        run.close()


def _weakly(method: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    """The garbage collector cannot see what C++ holds, so that must keep nothing alive."""
    weak = weakref.WeakMethod(method)
    return lambda *rest: bound(*first, *rest) if (bound := weak()) else None


class Run:
    core: _core.Run

    def __init__(self, notes: Notes, define: Callable[[Context], None] | None = None) -> None:
        if _exiting.is_set():
            raise SystemExit
        self.notes = notes
        self.may_recover = False  # It failed by a machine's fault, so another run may not.
        self._define = define  # In debug mode.
        self._imitates_workers = False
        self._seeders: dict[str, Seeder] = {}
        self._has_failed = False
        self._streams: dict[str, Stream] = {}
        self._causes: dict[str, BaseException] = {}  # By the text that C++ was given.
        self._raised: BaseException | None = None  # In debug mode, on its way past C++.
        self._team: Team | None = None
        self._in_workers: dict[str, Callback] = {}
        self._programs: dict[str, bytes] = {}  # What the nodes got, by operator.
        self._close_streams = weakref.finalize(self, _close_all, self._streams)

    @classmethod
    def of_graph(
        cls,
        graph: _core.Graph,
        notes: Notes,
        options: _core.RunOptions,
        chosen: Options,
        start: Callable[[_core.Graph, _core.RunOptions], Any] = _core.Run.of_graph,
    ) -> "Self":
        run = cls(notes)
        run._programs = run._programs_for_nodes() if chosen.nodes else {}
        for name, program in run._programs.items():
            graph = graph.with_program(name, program)
        for name, callback in notes.callbacks.items():
            if callback.uses_threads or chosen.worker_count() == 0 or name in run._programs:
                options.lend(name, _weakly(run._call, name))
                continue
            if run._team is None:
                run._team = Team(chosen.worker_count(), chosen.multiprocessing_context)
                weakref.finalize(run, run._team.dismiss)
                options.call_while_waiting(_weakly(run._team.tend))
            options.lend_workers(name, run._team.pool)
            run._in_workers[name] = callback
        # Between epochs, the program may change what its callbacks do.
        options.waits_for_each_epoch = bool(notes.callbacks)
        run._open(lambda: start(graph, options))
        return run

    @classmethod
    def of_function(
        cls, define: Callable[[Context], None], options: _core.RunOptions, chosen: Options
    ) -> "Self":
        run = cls(Notes(), define)
        run._imitates_workers = chosen.worker_count() > 0
        size, seed = chosen.batch_size, chosen.seed
        run._open(lambda: _core.Run.of_function(_weakly(run._define_step), size, seed, options))
        return run

    def _open(self, make_core: Callable[[], _core.Run]) -> None:
        try:
            with self._translating():
                self.core = make_core()
        except BaseException:
            self._close_streams()
            raise
        close_at_exit(self)

    def _programs_for_nodes(self) -> dict[str, bytes]:
        return {
            name: by_name.dumps(Callbacks({name: callback}))
            for name, callback in self.notes.callbacks.items()
            if callback.may_travel
        }

    def is_outdated(self) -> bool:
        """Whether the program has changed the Python objects that the nodes have copies of."""
        return bool(self._programs) and self._programs != self._programs_for_nodes()

    def _sources(self) -> dict[str, Source]:
        callbacks = self.notes.callbacks
        return {name: source for name, source in callbacks.items() if isinstance(source, Source)}

    def begin_iteration(self) -> None:
        for name, source in self._sources().items():
            source.check_length(name)
        if self._team:
            self.core.check_open()
            self._team.begin(Callbacks(self._in_workers))

    def next(self, epoch: int) -> _core.Step | None:
        try:
            with self._translating():
                if self._team:
                    self._team.tend()
                step = self.core.next(epoch)
        except _core.Error as error:
            self._has_failed = True
            self.may_recover = isinstance(error, _core.MachineError)
            raise
        if step is None and self._team:
            self._team.dismiss()
        return step

    def seek(self, epoch: int, within: _core.Checkpoint | None) -> bool:
        """False if only a new run can go there.

        A stream may be waiting for an item that never comes, and only closing ends that wait.
        """
        has_stream = any(source.count is None for source in self._sources().values())
        if self._has_failed or has_stream:
            return False
        with self._translating():
            try:
                return self.core.seek(epoch, within)
            except _core.CheckpointError:
                return False  # A new run migrates the checkpoint, or refuses it in turn.

    def close(self) -> None:
        self._close_streams()
        if self._team:
            self._team.dismiss()
        self.core.close()

    def _define_step(self, builder: _core.Builder) -> bool:
        assert self._define is not None
        self._raised = None
        try:
            self._define(
                Context(
                    builder, self.notes, lambda name: builder.lend(name, _weakly(self._call, name))
                )
            )
        except BaseException as error:
            self._raised = error
        return self._raised is None

    def _call(
        self, name: str, epoch: int, sample: int, inputs: Tensors, key: list[int]
    ) -> Tensors | tuple[_core.FaultOwner, str] | None:
        callback: Callback = self.notes.callbacks[name]
        try:
            if not isinstance(callback, Source) or callback.count is not None:
                with self._seeded(name, callback, key):
                    return [to_tensor(value) for value in callback.compute(sample, inputs, key)]
            if name not in self._streams:
                self._streams[name] = Stream(callback.open_epoch, threaded=self._define is None)
            found: Tensors | None = (
                self._streams[name].sample(epoch, sample) if self._close_streams.alive else None
            )
            return found
        except BaseException as error:
            # An iterator cannot go on after an exception, so skipping would cut the epoch short.
            owner, text = fault_of(error, may_blame_sample=name not in self._streams)
            if len(self._causes) < KEPT_CAUSES:
                self._causes.setdefault(text, error)
            return owner, text

    @contextmanager
    def _seeded(self, name: str, callback: Callback, key: list[int]) -> Iterator[None]:
        """Debug mode draws as a worker does. Threads cannot, since they share the generators."""
        if not self._imitates_workers or callback.uses_threads:
            yield
            return
        if name not in self._seeders:
            self._seeders[name] = Seeder(callback, takes_all=True)
        with generators_restored(self._seeders[name].held):
            self._seeders[name].seed(key[0])
            yield

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except _core.Error as error:
            if _exiting.is_set() and threading.current_thread() is not threading.main_thread():
                raise SystemExit from None
            if self._raised is not None and type(error) is _core.Error:
                raise self._raised from self._raised.__cause__
            error.args = (str(error).replace("--on-error", "on_error"),)
            self.notes.annotate(error)
            cause = next(
                (cause for text, cause in list(self._causes.items()) if text in str(error)), None
            )
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            raise error from cause


def _close_all(streams: dict[str, Stream]) -> None:
    for stream in list(streams.values()):
        stream.close()


@atexit.register
def _close_runs() -> None:
    """No thread may ask for the GIL once the interpreter is being taken apart."""
    _exiting.set()
    for run in list(_runs):
        run.close()
    _core.prepare_exit()
