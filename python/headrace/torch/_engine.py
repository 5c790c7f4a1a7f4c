"""The threads, workers and nodes that compute a DataLoader's batches."""

import dataclasses
import datetime
import functools
import json
import time
import weakref
from concurrent import futures
from typing import Any

import torch
from torch.utils.data import IterableDataset, default_collate
from torch.utils.data._utils.pin_memory import pin_memory

from headrace import Node, Profile, _core, fn
from headrace._batch import to_array
from headrace._faults import error_for
from headrace._graphs import Definition
from headrace._options import Options
from headrace._run import close_at_exit
from headrace._workers import by_name
from headrace._workers.team import Team
from headrace.torch._fetching import Fetched, Fetcher, Order
from headrace.torch._packing import unpack
from headrace.torch._ranks import current_shard
from headrace.torch._route import Route

PATIENCE = datetime.timedelta(milliseconds=50)  # Between looks at the workers and at Ctrl-C.
PYTHON_STEP = "python"
# The keys of the samples hold the pass, so the engine can stay in one epoch.
ENGINE_EPOCH = 1
# Their worker_init_fn only seeds, which each sample does anew. A node need not have them.
TRAINERS = ("lightning", "lightning_fabric", "pytorch_lightning", "transformers")


@dataclasses.dataclass
class Pending:
    order: Order
    ticket: int | None = None  # None if this process does all the work, when the batch is due.
    targets: list[Any] = dataclasses.field(default_factory=list)
    pinning: "futures.Future[Any] | None" = None


def options_of(loader: Any) -> Options:
    names = ("on_error", "max_errors", "nodes", "key_file", "node_wait", "audit_share")
    given = {name: getattr(loader, name) for name in (*names, "memory_budget_bytes", "cache_dir")}
    threads = max(1, loader.num_workers) if loader.threads is None else loader.threads
    return Options(threads=threads, **given)


def fetcher_for(loader: Any, route: Route, worker_seed: int) -> Fetcher:
    return Fetcher(
        loader.dataset,
        loader.collate_fn,
        is_batched=loader.batch_sampler is not None,
        drop_last=loader.drop_last,
        on_error=loader.on_error,
        remainders={part: found.remainder() for part, found in route.translations.items()},
        worker_init_fn=loader.worker_init_fn,
        worker_seed=worker_seed,
    )


def _program_for_nodes(fetcher: Fetcher) -> bytes:
    setup = getattr(fetcher.worker_init_fn, "func", fetcher.worker_init_fn)
    only_seeds = getattr(setup, "__module__", "").partition(".")[0] in TRAINERS
    # Without the seed, the nodes can keep their workers from pass to pass.
    changes: dict[str, Any] = {"worker_seed": 0} | ({"worker_init_fn": None} if only_seeds else {})
    return by_name.dumps(dataclasses.replace(fetcher, **changes))


@dataclasses.dataclass(frozen=True)
class Setup:
    """All that an engine is built from. A pass can use any idle engine that has its setup."""

    route: object
    options: Options
    workers: int
    context: Any
    program: bytes | None  # Set if Python runs on the nodes.

    @staticmethod
    def of(loader: Any, route: Route, fetcher: Fetcher) -> "Setup":
        is_remote = loader.nodes and not route.translations
        return Setup(
            route.identity(),
            options_of(loader),
            loader.num_workers,
            loader.multiprocessing_context,
            _program_for_nodes(fetcher) if is_remote else None,
        )


class Engine:
    """It serves one pass at a time, and keeps its threads, crop indexes and nodes between them."""

    def __init__(self, setup: Setup, route: Route, fetcher: Fetcher) -> None:
        self.setup = setup
        self._route = route
        self._fetcher = fetcher
        self._has_python_step = bool(route.python_work and (setup.workers or setup.program))
        self._team: Team | None = None
        self._run: _core.FedRun | None = None
        self._pinner: futures.ThreadPoolExecutor | None = None
        self._seconds_here = 0.0
        self._samples_here = 0
        self._opened = time.monotonic()
        if not route.translations and not self._has_python_step:
            return
        options = setup.options.for_core()
        if (current_shard() or (0, 1))[1] > 1:
            options.share_crop_indexes()
        graph = Definition(functools.partial(self._define)).graph()
        if setup.program:
            graph = graph.with_program(PYTHON_STEP, setup.program)
        elif self._has_python_step:
            self._team = Team(setup.workers, setup.context)
            weakref.finalize(self, self._team.dismiss)
            options.lend_workers(PYTHON_STEP, self._team.pool)
        self._run = _core.FedRun(graph, options)
        close_at_exit(self)

    def _define(self) -> Node | dict[str, Node]:
        images = self._route.outputs() if self._route.translations else []
        if not self._has_python_step:
            return {str(place): node for place, node in enumerate(images)}
        return fn.python_step(
            fn.feed(name="orders", dtype="uint8", ndim=1),
            *images,
            names_worker=isinstance(self._fetcher.dataset, IterableDataset),
            workers=self.setup.workers or None,
            name=PYTHON_STEP,
            place="python" if self.setup.program else "",
        )

    @property
    def is_usable(self) -> bool:
        return self._run is None or self._run.is_open

    @property
    def worker_seed(self) -> int:
        return self._fetcher.worker_seed

    @property
    def works_ahead(self) -> bool:
        return self._run is not None

    def begin(self, route: Route, fetcher: Fetcher) -> None:
        """Starts new workers, which see the dataset as it is now."""
        self._route, self._fetcher = route, fetcher
        if self._team:
            self._team.begin(fetcher)
        elif not self._has_python_step:
            fetcher.prepare()

    def submit(self, order: Order, worker: int = 0, pins_for: int | None = None) -> Pending:
        """`worker` counts only for an iterable dataset. `pins_for` is the index of a GPU."""
        pending = Pending(order)
        if self._run is None or (self._route.translations and not order.indices):
            if self._has_python_step:  # An empty batch is no step, so this process collates it.
                self._fetcher.prepare()
            return pending
        ids = [worker] * max(1, len(order.indices))
        feeds: dict[str, list[bytes]] = {}
        if self._route.translations:
            dataset, for_nodes = self._fetcher.dataset, bool(self.setup.options.nodes)
            ids = order.keys()
            feeds, pending.targets = self._route.feeds(dataset, order.indices, for_nodes)
        if self._has_python_step:
            feeds["orders"] = [by_name.dumps(order)] + [b""] * (len(ids) - 1)
        pending.ticket = self._run.submit(ENGINE_EPOCH, ids, feeds)
        if pins_for is not None:
            self._pinner = self._pinner or futures.ThreadPoolExecutor(1, "headrace pinning")
            pending.pinning = self._pinner.submit(self._await_and_pin, pending, pins_for)
        return pending

    def abandon(self, pending: Pending) -> None:
        if self._run is not None and pending.ticket is not None:
            self._run.abandon(pending.ticket)

    def take(self, pending: Pending, timeout: float, pins_for: int | None) -> Fetched:
        deadline = time.monotonic() + timeout
        found = None
        while pending.ticket is not None and found is None:
            if self._team:
                self._team.tend()
            if timeout and time.monotonic() > deadline:
                raise TimedOut(f"DataLoader timed out after {timeout} seconds")
            if pending.pinning is None:
                found = self._poll(pending)
            elif futures.wait([pending.pinning], PATIENCE.total_seconds()).done:
                found = pending.pinning.result()
        if isinstance(found, Fetched):
            return found
        fetched = self._fetch_here(pending.order, found)
        if pins_for is not None:
            fetched.batch = pin_memory(fetched.batch)
        return fetched

    def _poll(self, pending: Pending) -> Fetched | list[Any] | None:
        """Gives the batch, or else the native images from which this process must make it."""
        assert self._run is not None and pending.ticket is not None
        outputs = self._run.take(pending.ticket, PATIENCE)
        if outputs is None:
            return None
        batch = outputs[0]
        faults = batch.faults
        if self._has_python_step:
            if faults:
                raise error_for(next(iter(faults.values())))
            fetched: Fetched = unpack(to_array(batch.sample(0).stacked())[0])
            return fetched
        if not (faults or self._route.python_work or batch.is_ragged):
            images = torch.from_numpy(to_array(batch.stacked()))
            return Fetched([images, default_collate(pending.targets)])
        return [
            faults.get(slot) or [to_array(each.sample(slot).stacked())[0] for each in outputs]
            for slot in range(batch.size)
        ]

    def _await_and_pin(self, pending: Pending, gpu_index: int) -> Fetched | list[Any]:
        torch.cuda.set_device(gpu_index)  # Or each rank would open a context on device 0.
        while (found := self._poll(pending)) is None:
            pass
        if isinstance(found, Fetched):
            found.batch = pin_memory(found.batch)
        return found

    def _fetch_here(self, order: Order, images: list[Any] | None) -> Fetched:
        begin = time.monotonic()
        try:
            return self._fetcher.fetch_here(order, images)
        finally:
            self._seconds_here += time.monotonic() - begin
            self._samples_here += len(order.places)

    def profile(self) -> Profile:
        here = f"{self._seconds_here:.2f} s of Python in the trainer's process"
        if self._run is not None:
            fields, text = self._run.profile()
            text = f"{text.rstrip()}\nAlso {here}" if self._seconds_here else text
        else:
            advice = "set num_workers, so that the dataset runs beside the trainer"
            verdict = {"limit": "operator", "name": PYTHON_STEP, "node": "", "advice": advice}
            seconds = time.monotonic() - self._opened
            fields = json.dumps({"seconds": seconds, "operators": [], "verdict": verdict})
            text = f"{here}, for {self._samples_here} samples: {advice}"
        profile = Profile(fields, text)
        profile["trainer_python_seconds"] = self._seconds_here
        return profile

    def rest(self) -> None:
        if self._team:
            self._team.dismiss()

    def close(self) -> None:
        self.rest()
        if self._run is not None:
            self._run.close()
        if self._pinner:
            self._pinner.shutdown(wait=False, cancel_futures=True)


class TimedOut(RuntimeError):
    """The batch is still on its way."""
