"""This process's place among the ranks of a PyTorch job."""

import collections
import hashlib
import inspect
import os
import sys
import time
import traceback
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from headrace._core import GraphError

RANK_ZERO_WAIT_SECONDS = 10.0
POLL_SECONDS = 0.01
LIBRARY_FOLDERS = {"site-packages", "dist-packages"}

_seeds_by_origin: dict[str, dict[int, int]] = collections.defaultdict(dict)


def _in_group() -> bool:
    return bool(distributed.is_available() and distributed.is_initialized())


def _number_in_environment(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    try:
        return int(text) if text else None
    except ValueError:
        raise GraphError(f"the variable {name} must be an integer, not {text!r}") from None


def current_shard() -> tuple[int, int] | None:
    """From the process group, or else from the variables that a launcher has set."""
    if _in_group():
        return distributed.get_rank(), distributed.get_world_size()
    rank, world = _number_in_environment("RANK"), _number_in_environment("WORLD_SIZE")
    if rank is None or world is None or rank == -1:  # Some launchers write -1 for "alone".
        return None
    if not 0 <= rank < world:
        raise GraphError(f"the variables RANK={rank} and WORLD_SIZE={world} name no rank")
    return rank, world


def chosen_gpu() -> int | None:
    """Device 0 is current in every process that has chosen none, so it does not count."""
    return (torch.cuda.current_device() or None) if torch.cuda.is_initialized() else None


def local_gpu() -> int:
    """Ranks that were each shown only their own GPU all get device 0."""
    local_rank = _number_in_environment("LOCAL_RANK") or 0
    return local_rank % max(1, int(torch.cuda.device_count())) if local_rank > 0 else 0


def _origin() -> str:
    """Names the lines of the program that led here. Launchers differ by rank, and are left out."""
    lines: list[tuple[str, int]] = []
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        file = Path(frame.f_code.co_filename)
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in ("multiprocessing", "runpy"):
            break
        is_library = package in sys.stdlib_module_names or LIBRARY_FOLDERS & set(file.parts)
        if package != "headrace" and not (lines and is_library):
            lines.append((file.name, line))
    return hashlib.sha256(repr(lines).encode()).hexdigest()


class OrderAgreement:
    """Gives all ranks the order of rank 0's seed, so that their shares make up the epoch.

    A collective would hang when only some ranks use a loader, so they meet in the process group's
    store, where the first seed written under a key holds. Rank 0 writes its own without waiting.
    The others write theirs only after they have waited for it in vain.

    The key says which loader is meant: the lines that made it, and how many other seeds those lines
    have used. So a loader that one rank makes on its own is not taken for another.
    """

    def __init__(self, seed: int) -> None:
        origin = _origin()
        earlier = _seeds_by_origin[origin]
        self._key = f"headrace/order/{origin}/{earlier.setdefault(seed, len(earlier))}"
        self._own = seed
        self.seed: int | None = None  # Until the ranks have agreed.

    def reach(self, may_wait: bool) -> None:
        if self.seed is not None or not _in_group() or distributed.get_world_size() == 1:
            return
        store = distributed.distributed_c10d._get_default_store()
        try:
            is_written = distributed.get_rank() == 0 or self._await_seed(store, may_wait)
            if not is_written and not may_wait:
                return
            self.seed = int(store.compare_set(self._key, "", str(self._own)))
            store.add(f"{self._key}/written", 1)
        except RuntimeError:  # Rank 0 hosts the store, and may have ended.
            self.seed, is_written = self._own, False
        if not is_written:
            warnings.warn(
                f"rank {distributed.get_rank()} has not heard of this Loader from rank 0, and goes "
                "on with the order of its own seed. Make it on the same line on every rank, or "
                "give it shard=(0, 1) if one rank uses it alone",
                RuntimeWarning,
                stacklevel=1,
            )

    def _await_seed(self, store: Any, may_wait: bool) -> bool:
        deadline = time.monotonic() + (RANK_ZERO_WAIT_SECONDS if may_wait else 0)
        # Adding 0 is the one way to look at a key that never blocks, in any release of PyTorch.
        while store.add(f"{self._key}/written", 0) == 0:
            if time.monotonic() >= deadline:
                return False
            time.sleep(POLL_SECONDS)
        return True
