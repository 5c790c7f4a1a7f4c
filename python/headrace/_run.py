"""A pipeline that has been started: its threads, and the Python that they call."""

import atexit
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from headrace import _core
from headrace._callbacks import Function, Source, Tensors
from headrace._context import Context, Notes
from headrace._streams import Stream

KEPT_CAUSES = 64

_runs: "weakref.WeakSet[Run]" = weakref.WeakSet()
_exiting = threading.Event()


def _weakly(method: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    """The garbage collector cannot see what C++ holds, so that must keep nothing alive."""
    weak = weakref.WeakMethod(method)
    return lambda *rest: bound(*first, *rest) if (bound := weak()) else None


class Run:
    core: _core.Run

    def __init__(self, notes: Notes) -> None:
        if _exiting.is_set():
            raise SystemExit
        self.notes = notes
        self._is_debug = False
        self._streams: dict[str, Stream] = {}
        self._causes: dict[str, BaseException] = {}  # By the text that C++ was given.
        self._raised: BaseException | None = None  # In debug mode, on its way past C++.
        self._close_streams = weakref.finalize(self, _close_all, self._streams)

    def start(self, graph: _core.Graph, options: _core.RunOptions) -> None:
        for name in self.notes.callbacks:
            options.lend(name, _weakly(self._call, name))
        try:
            with self._translating():
                self.core = _core.Run.of_graph(graph, options)
        except BaseException:
            self._close_streams()
            raise
        self._register()

    def _register(self) -> None:
        _runs.add(self)
        if _exiting.is_set():
            self.close()

    def start_debug(
        self,
        define: Callable[[Context], None],
        batch_size: int,
        seed: int,
        options: _core.RunOptions,
    ) -> None:
        self._is_debug = True
        self._define = define
        with self._translating():
            self.core = _core.Run.of_function(_weakly(self._define_step), batch_size, seed, options)
        self._register()

    def next(self, epoch: int) -> _core.Step | None:
        with self._translating():
            return self.core.next(epoch)

    def close(self) -> None:
        self._close_streams()
        self.core.close()

    def _define_step(self, builder: _core.Builder) -> bool:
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
    ) -> Tensors | tuple[bool, str] | None:
        callback: Function | Source = self.notes.callbacks[name]
        try:
            if isinstance(callback, Function):
                return callback.apply(inputs, key)
            if callback.count is not None:
                return callback.at(sample)
            if name not in self._streams:
                self._streams[name] = Stream(callback.open_epoch, threaded=not self._is_debug)
            found: Tensors | None = (
                self._streams[name].sample(epoch, sample) if self._close_streams.alive else None
            )
            return found
        except BaseException as error:
            text = "".join(traceback.format_exception(error)).rstrip()
            if len(self._causes) < KEPT_CAUSES:
                self._causes.setdefault(text, error)
            # An iterator cannot go on after an exception, so skipping would cut the epoch short.
            return name in self._streams or not isinstance(error, Exception), text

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
