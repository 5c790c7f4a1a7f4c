"""The settings of a run."""

import abc
import dataclasses
import datetime
import difflib
import numbers
import os
from collections.abc import Sequence
from typing import Any

from headrace import _core
from headrace._workers.team import context_named

LIMITS = {"gpu_index": 2**31, "threads": 2**31, "num_workers": 1025}
MOST_DEFAULT_WORKERS = 8  # Each is a copy of the trainer, and a machine has several ranks.
# Arguments of PyTorch's DataLoader, and what takes their place in a pipeline.
COUNTERPARTS = {
    "shuffle": "give the reader random_shuffle=True",
    "drop_last": "write last_batch='drop'",
    "pin_memory": "put the operators on the GPU, or use headrace.torch.DataLoader",
    "collate_fn": "a pipeline stacks its outputs itself; headrace.torch.DataLoader takes one",
    "sampler": "the reader chooses the order; headrace.torch.DataLoader takes one",
    "prefetch_factor": "memory_budget_bytes says how far it computes ahead",
}


class Pool(abc.ABC):
    """Nodes that bring their own key, such as those of `headrace.ray.nodes`."""

    @abc.abstractmethod
    def _files(self) -> tuple[str, str]:
        """The paths of a file of their addresses, which it keeps current, and of their key."""


@dataclasses.dataclass(frozen=True)
class Options:
    batch_size: int = 1
    seed: int = 0
    debug: bool = False
    shard: tuple[int, int] | None = None  # Rank and world size.
    last_batch: str = "partial"
    on_error: str = "fail"
    max_errors: int | None = None
    nodes: str | Sequence[str] | Pool | None = None
    key_file: str | os.PathLike[str] | None = None
    node_wait: float = 30
    audit_share: float | None = None
    gpu_index: int | None = None
    threads: int | None = None
    num_workers: int | None = None  # For Python callbacks. With 0, threads run them.
    multiprocessing_context: Any = "fork"
    memory_budget_bytes: int | None = None
    cache_dir: str | os.PathLike[str] | None = None
    cache_limit_bytes: int | None = None
    cache_fetched_bytes: int | None = None
    cache_crop_index_bytes: int | None = None
    crop_index_memory_bytes: int | None = None
    optimize: bool = True
    trace: bool = False
    enable_conditionals: bool = False

    def __post_init__(self) -> None:
        for name in (
            "batch_size",
            "seed",
            "max_errors",
            "gpu_index",
            "threads",
            "num_workers",
            "memory_budget_bytes",
            "cache_limit_bytes",
            "cache_fetched_bytes",
            "cache_crop_index_bytes",
            "crop_index_memory_bytes",
        ):
            value = getattr(self, name)
            most = LIMITS.get(name, 2**63)
            is_optional = name not in ("batch_size", "seed")
            if not (value is None and is_optional) and not (
                hasattr(value, "__index__") and 0 <= value < most
            ):
                raise _core.GraphError(
                    f"{name} must be an integer from 0 to {most - 1}, not {value!r}"
                )
        if self.shard is not None and (
            not isinstance(self.shard, Sequence) or len(self.shard) != 2
        ):
            raise _core.GraphError(f"shard must be (rank, world size), not {self.shard!r}")
        context_named(self.multiprocessing_context)
        self.for_core()

    def worker_count(self) -> int:
        if self.num_workers is not None:
            return int(self.num_workers)
        return min(self.threads or len(os.sched_getaffinity(0)), MOST_DEFAULT_WORKERS)

    def changed(self, changes: dict[str, Any]) -> "Options":
        for name in changes.keys() - NAMES:
            close = difflib.get_close_matches(name, NAMES, 1, 0.5)
            hint = (
                f"did you mean '{close[0]}'?" if close else f"there are {', '.join(sorted(NAMES))}"
            )
            raise TypeError(f"unknown option '{name}'; {COUNTERPARTS.get(name, hint)}")
        return dataclasses.replace(self, **changes)

    def _choice(self, name: str, kind: Any) -> Any:
        value = kind.__members__.get(str(getattr(self, name)).lower())
        if value is None:
            raise _core.GraphError(
                f"{name} must be one of {', '.join(kind.__members__)}, not {getattr(self, name)!r}"
            )
        return value

    def _nodes_and_key(self) -> tuple[list[str], str]:
        if isinstance(self.nodes, Pool):
            if self.key_file:
                raise _core.GraphError("these nodes bring their own key, so leave key_file out")
            addresses, key = self.nodes._files()
            return ["@" + addresses], key
        nodes = [self.nodes] if isinstance(self.nodes, str) else self.nodes or []
        listed = [_with_home_folder(node) for node in nodes if node]
        return listed, os.path.expanduser(self.key_file or "")

    def for_core(self) -> _core.RunOptions:
        options = _core.RunOptions()
        options.shard(*(self.shard or (0, 1)))
        options.last_batch = self._choice("last_batch", _core.LastBatch)
        options.on_error = self._choice("on_error", _core.OnError)
        options.max_errors = self.max_errors
        options.gpu_index = self.gpu_index or 0
        options.threads = self.threads
        options.memory_budget_bytes = self.memory_budget_bytes
        options.optimize = bool(self.optimize)
        options.use_cache(
            os.fsencode(os.path.expanduser(self.cache_dir or "")),
            self.cache_limit_bytes,
            self.cache_fetched_bytes,
            self.cache_crop_index_bytes,
            self.crop_index_memory_bytes,
        )
        options.use_nodes(*self._nodes_and_key(), datetime.timedelta(seconds=self.node_wait))
        if self.audit_share is not None:
            if not isinstance(self.audit_share, numbers.Real):
                raise _core.GraphError(f"audit_share must be a number, not {self.audit_share!r}")
            options.audit(float(self.audit_share))
        return options


def _with_home_folder(nodes: str) -> str:
    return "@" + os.path.expanduser(nodes[1:]) if nodes.startswith("@") else nodes


NAMES = frozenset(field.name for field in dataclasses.fields(Options))
