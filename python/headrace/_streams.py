"""Gives the samples of an iterable by epoch and position."""

import queue
import threading
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any

END = object()
READ_AHEAD = 16
POLL_SECONDS = 0.05


def _on_own_thread(items: Iterator[Any], stopped: threading.Event) -> Iterator[Any]:
    """An iterable may wait for ever, and closing the pipeline must not wait for it."""
    ready: queue.Queue[Any] = queue.Queue(READ_AHEAD)

    def offer(item: Any) -> bool:
        while not stopped.is_set():
            try:
                ready.put(item, timeout=POLL_SECONDS)
            except queue.Full:
                continue
            return True
        return False

    def pull() -> None:
        try:
            if all(map(offer, items)):
                offer(END)
        except BaseException as error:
            offer(error)

    threading.Thread(target=pull, name="headrace source", daemon=True).start()
    while not stopped.is_set():
        try:
            item = ready.get(timeout=POLL_SECONDS)
        except queue.Empty:
            continue
        if item is END:
            return
        if isinstance(item, BaseException):
            raise item
        yield item


class Stream:
    """Positions that are passed over, by a resume or for other ranks, are read and dropped."""

    def __init__(self, open_epoch: Callable[[], Iterator[Any]], threaded: bool) -> None:
        self._open_epoch = open_epoch
        self._threaded = threaded
        self._items: Iterator[Any] = iter(())
        self._next = (-1, 0)
        self._stopped = threading.Event()
        self._closed = False
        self._failure: tuple[BaseException, TracebackType | None] | None = None

    def sample(self, epoch: int, position: int) -> Any:
        """Nothing past the epoch's end. Once it has raised, it raises the same for every sample.

        An iterator that has raised gives no more, which a retry would take for the end.
        """
        if self._failure is not None:
            raise self._failure[0].with_traceback(self._failure[1])
        try:
            return self._read_up_to(epoch, position)
        except BaseException as error:
            self._failure = error, error.__traceback__
            raise

    def _read_up_to(self, epoch: int, position: int) -> Any:
        if epoch != self._next[0] or position < self._next[1]:
            self._stopped.set()
            self._stopped = threading.Event()
            items = self._open_epoch()
            self._items = _on_own_thread(items, self._stopped) if self._threaded else items
            self._next = (epoch, 0)
        item = None
        while self._next[1] <= position and not self._closed:
            self._next = (epoch, self._next[1] + 1)
            if (item := next(self._items, None)) is None:
                break
        return item

    def close(self) -> None:
        self._closed = True
        self._stopped.set()
