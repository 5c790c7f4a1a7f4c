"""One pass over a DataLoader: what `iter` returns."""

import collections
import logging
import warnings
import weakref
from collections.abc import Iterator, Sized
from typing import Any

import torch

from headrace import Error, SampleError
from headrace.torch._engine import Engine, Pending, Setup, TimedOut, fetcher_for
from headrace.torch._fetching import Fetched
from headrace.torch._progress import Course, Progress, chain_of
from headrace.torch._route import choose_route

LEAST_ERROR_BUDGET = 100
LEAST_BATCHES_FOR_NODES = 16
BATCHES_WITHOUT_WORKERS = 2

_log = logging.getLogger("headrace")


class Lease:
    """A pass's use of an engine."""

    def __init__(self, engine: Engine, engines: "Engines", keeps_workers: bool) -> None:
        self.engine = engine
        self.pending: collections.deque[tuple[Pending, int]] = collections.deque()  # With workers.
        self.is_over = False
        self._engines = weakref.ref(engines)
        self._keeps_workers = keeps_workers

    def end(self) -> None:
        if self.is_over:
            return
        self.is_over = True
        while self.pending:
            self.engine.abandon(self.pending.pop()[0])
        if not self._keeps_workers:
            self.engine.rest()
        if engines := self._engines():
            engines.idle = self.engine


class Engines:
    """A loader's engine, and further ones while several of its passes are under way."""

    def __init__(self) -> None:
        self.idle: Engine | None = None
        self.latest: Engine | None = None
        self._leases: weakref.WeakSet[Lease] = weakref.WeakSet()

    def __reduce__(self) -> tuple[Any, ...]:
        return Engines, ()

    def lease(self, loader: Any, course: Course) -> Lease:
        if loader.persistent_workers:  # They serve one pass at a time, and see no changes.
            self._end_leases()
        engine, self.idle = self.idle if self.idle and self.idle.is_usable else None, None
        if engine and loader.persistent_workers and not course.resumes:
            course.worker_seed = engine.worker_seed
        else:
            route = choose_route(loader)
            fetcher = fetcher_for(loader, route, course.worker_seed)
            setup = Setup.of(loader, route, fetcher)
            if engine is None or engine.setup != setup:
                if engine:
                    engine.close()
                engine = Engine(setup, route, fetcher)
            engine.begin(route, fetcher)
        self.latest = engine
        lease = Lease(engine, self, loader.persistent_workers)
        self._leases.add(lease)
        return lease

    def _end_leases(self) -> None:
        for lease in list(self._leases):
            lease.end()

    def close(self) -> None:
        engines = [lease.engine for lease in self._leases]
        self._end_leases()
        for engine in filter(None, (*engines, self.idle)):
            engine.close()
        self.idle = self.latest = None


def _gpu_to_pin_for(loader: Any) -> int | None:
    if loader.pin_memory and not torch.cuda.is_available():
        warnings.warn("'pin_memory' is true, but there is no GPU to pin memory for", stacklevel=4)
    return torch.cuda.current_device() if loader.pin_memory and torch.cuda.is_available() else None


def _batches_ahead(loader: Any, engine: Engine) -> int:
    if loader.num_workers:
        ahead = loader.prefetch_factor * loader.num_workers
    elif engine.works_ahead and (loader.nodes or chain_of(loader).is_foreseeable):
        ahead = BATCHES_WITHOUT_WORKERS
    else:
        return 0
    return int(max(ahead, LEAST_BATCHES_FOR_NODES if loader.nodes else 1))


class Pass(Iterator[Any]):
    """As PyTorch's, it starts at once if it has workers, and can go on after an exception."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self._progress: Progress = loader._progress
        self._pins_for = _gpu_to_pin_for(loader)
        self._steps = 0
        self._bad_samples = 0
        self._failed: tuple[Pending, int] | None = None
        self._start(None)

    def _start(self, replaced: Course | None) -> None:
        loader = self._loader
        self._course = self._progress.plan(loader, replaced)
        self._lease: Lease = loader._engines.lease(loader, self._course)
        weakref.finalize(self, self._lease.end)
        self._ahead = _batches_ahead(loader, self._lease.engine)
        self._has_more = True
        if loader.num_workers:
            self._fill(self._ahead)
        self._progress.note_start(self._course, loader)

    def _fill(self, count: int) -> None:
        self._progress.prime(self._course, self._loader)
        while self._has_more and len(self._lease.pending) < count:
            if (found := self._course.orders.pull()) is None:
                self._has_more = False
                return
            order, worker = found
            pending = self._lease.engine.submit(order, worker, self._pins_for)
            self._lease.pending.append((pending, worker))

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._course.has_ended:
            raise StopIteration
        if self._lease.is_over and not self._course.is_complete:
            raise Error("this iteration was ended by a newer one, or by close")
        if self._steps == 0 and self._progress.is_outdated(self._course, self._loader):
            self._lease.end()
            self._start(self._course)
        self._progress.note_step(self._course, self._steps)
        self._steps += 1
        fetched = self._take()
        if fetched is None:
            self._finish()
            raise StopIteration
        self._fill(self._ahead)
        if self._is_exhausted():
            # Lightning never asks past the last batch, and the workers must not wait for that.
            self._progress.note_complete(self._course)
            self._lease.end()
        self._count(fetched.passed_over)
        return fetched.batch

    def _take(self) -> Fetched | None:
        queue, orders = self._lease.pending, self._course.orders
        # A batch that failed counts only once the program goes on, so a state would repeat it.
        if failed := self._failed:
            self._failed = None
            orders.note_taken(failed[0].order, failed[1])
        while not self._course.is_complete:
            self._fill(max(1, self._ahead))
            if not queue:
                break
            pending, worker = queue[0]
            try:
                fetched = self._lease.engine.take(pending, self._loader.timeout, self._pins_for)
                if fetched.error is not None:
                    raise fetched.error
            except TimedOut:
                raise
            except Exception:
                self._failed = queue.popleft()
                raise
            queue.popleft()
            if not fetched.is_past_end:
                orders.note_taken(pending.order, worker)
                return fetched
            orders.note_end(worker)
        return None

    def _is_exhausted(self) -> bool:
        if self._ahead == 0 and self._course.orders.may_be_at_end():
            self._fill(1)
        return not self._has_more and not self._lease.pending

    def _finish(self) -> None:
        self._lease.end()
        self._progress.note_end(self._course)
        epoch = self._course.history["epoch"]
        if self._loader._after_pass and epoch is not None and self._steps > 1:
            self._loader._after_pass(self._loader, epoch)

    def _count(self, passed_over: list[tuple[Any, str]]) -> None:
        loader = self._loader
        for index, text in passed_over:
            key = index if isinstance(index, int | str) else repr(index)
            if key not in loader.passed_over:
                loader.passed_over[key] = text
                _log.warning("%s: %s", "skipped" if loader.on_error == "skip" else "replaced", text)
            self._bad_samples += 1
            size = len(loader.dataset) if isinstance(loader.dataset, Sized) else 0
            most = max(LEAST_ERROR_BUDGET, size // 100)
            most = most if loader.max_errors is None else loader.max_errors
            if self._bad_samples > most:
                raise SampleError(
                    f"more bad samples than the budget of {most} (see max_errors); the last: {text}"
                )
