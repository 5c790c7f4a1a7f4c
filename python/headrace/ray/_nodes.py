"""A pool of nodes, as its users see it."""

import contextlib
import dataclasses
import hashlib
import json
import os
import secrets
import subprocess
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import ray
from ray.exceptions import ActorDiedError, ActorUnavailableError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from headrace import _core
from headrace._command import PROGRAM
from headrace._options import Pool
from headrace.ray._keeper import Keeper, Plan
from headrace.ray._memory_file import MemoryFile

if TYPE_CHECKING:
    from typing_extensions import Self

MOST_NODES = 4096  # As many as a job takes.
CLOSED = "these nodes were closed, or the process or Ray job that started them has ended"
Place = str | os.PathLike[str]


class _Follower:
    """Keeps a pool's addresses in a file of this process, which its jobs read again and again."""

    def __init__(self, keeper: Any) -> None:
        self.key = MemoryFile(ray.get(keeper.key.remote()))
        known = ray.get(keeper.addresses.remote())
        self.addresses = MemoryFile("\n".join(known))
        self.has_ended = False
        threading.Thread(target=self._follow, args=(keeper, known), daemon=True).start()

    def _follow(self, keeper: Any, known: list[str]) -> None:
        # It waits outside of Ray, which ends a process that is inside it during `ray.shutdown()`.
        while ray.is_initialized():
            try:
                known = keeper.addresses_other_than.remote(known).future().result()
            except ActorUnavailableError:
                time.sleep(1)
                continue
            except RayError:
                break
            self.addresses.replace("\n".join(known))
        # The descriptors stay open, or a running job could read another file in their place.
        self.has_ended = True
        self.addresses.replace("")
        self.key.replace("")


_followers: dict[Any, _Follower] = {}
_lock = threading.Lock()
# Ray ends an actor when its maker drops the handle, though other ranks may have found it by name.
_keepers: dict[str, Any] = {}


@dataclasses.dataclass(frozen=True, repr=False)
class Nodes(Pool):
    """Pass it as `nodes=`. It can be sent to the job's other tasks and actors."""

    _keeper: Any
    _holder: str  # Stands for one call of `nodes`.
    _needs: str

    def __repr__(self) -> str:
        return f"<Headrace nodes on Ray, each with {self._needs}>"

    def addresses(self) -> list[str]:
        """Those of the nodes that are running."""
        addresses: list[str] = self._ask(lambda: ray.get(self._keeper.addresses.remote()))
        return addresses

    def status(self) -> dict[str, Any]:
        """What `headrace status --json` says of them."""
        if not (addresses := self.addresses()):
            return {"nodes": [], "jobs": []}
        key = self._follower().key
        words = ["status", "--json", f"--key-file={key.path}", f"--nodes={','.join(addresses)}"]
        done = subprocess.run([PROGRAM, *words], stdout=subprocess.PIPE, pass_fds=[key.descriptor])
        report: dict[str, Any] = json.loads(done.stdout)
        return report

    def wait(self, count: int = 1, timeout: float = 600) -> None:
        """Until that many nodes are running. Raises `MachineError` after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while True:
            addresses = self.addresses()
            if len(addresses) >= count:
                return
            if failure := self._ask(lambda: ray.get(self._keeper.why_not.remote(count))):
                raise _core.Error(failure)
            if time.monotonic() > deadline:
                raise _core.MachineError(
                    f"after {timeout:g} s, Ray has started {len(addresses)} of {count} nodes; each "
                    f"needs {self._needs}, and `ray status` shows what is free"
                )
            time.sleep(0.1)

    def close(self) -> None:
        """Ends the nodes, or if ranks share them, this rank's hold on them."""
        with contextlib.suppress(_core.Error):
            if self._ask(lambda: ray.get(self._keeper.release.remote(self._holder))):
                ray.kill(self._keeper)
                while True:  # The kill takes a moment, and then this raises.
                    self.addresses()
                    time.sleep(0.01)

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _files(self) -> tuple[str, str]:
        follower = self._follower()
        if follower.has_ended:
            raise _core.Error(CLOSED)
        return follower.addresses.path, follower.key.path

    def _follower(self) -> _Follower:
        with _lock:
            if self._keeper not in _followers:
                _followers[self._keeper] = self._ask(lambda: _Follower(self._keeper))
            return _followers[self._keeper]

    @staticmethod
    def _ask(question: Any) -> Any:
        if not ray.is_initialized():  # A call would start a new Ray cluster.
            raise _core.Error(CLOSED)
        try:
            return question()
        except RayError as error:
            raise _core.Error(CLOSED) from error


def _listed(values: Place | Sequence[Place]) -> list[str]:
    return [os.fspath(it) for it in ([values] if isinstance(values, str | os.PathLike) else values)]


def _flags_for(name: str, values: Place | Sequence[Place]) -> list[str]:
    return [f"--{name}={value}" for value in _listed(values)]


def _anchored(roots: Place | Sequence[Place]) -> list[str]:
    """An actor has another working folder than the caller."""
    return [it if "://" in it else os.path.abspath(os.path.expanduser(it)) for it in _listed(roots)]


def _held_keeper(plan: Plan, holder: str) -> Any:
    # The ranks of a training are in one placement group, and end together.
    group = ray.util.get_current_placement_group()
    digest = hashlib.sha256(repr(plan).encode()).hexdigest()[:16]
    name = f"headrace-{group.id.hex()}-{digest}" if group else f"headrace-{holder}"
    # Beside its maker, so that the loss of no other machine ends the pool.
    beside = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options = {"name": name, "get_if_exists": True, "scheduling_strategy": beside}
    # Each process that follows the pool has one call waiting.
    actor: Any = ray.remote(num_cpus=0, max_concurrency=100_000)(Keeper)
    while True:  # Another rank may be closing the pool of this name just now.
        _keepers[name] = actor.options(**options).remote(plan)
        try:
            if ray.get(_keepers[name].hold.remote(holder)):
                return _keepers[name]
        except ActorDiedError as error:
            if error.actor_init_failed or not group:
                raise
        time.sleep(0.1)


def nodes(
    count: int | None = None,
    *,
    data_root: Place | Sequence[Place],
    num_cpus: float = 1,
    python_modules: str | Sequence[str] = (),
    flags: Sequence[str] = (),
    timeout: float = 600,
    **actor_options: Any,
) -> Nodes:
    """Starts nodes as Ray actors, and returns once the first is running.

    With a `count`, Ray places that many wherever there is room, and its autoscaler adds machines
    for them. Without one, each machine that has the resources gets one, now and later. A node that
    ends is started again. The nodes end with the calling process. Ranks of Ray Train that call
    with the same arguments share their nodes.

    Args:
        count: How many nodes to keep running.
        data_root: The folders and URLs under which jobs may read.
        num_cpus: The CPUs that each node asks Ray for. It runs a thread on each.
        python_modules: Those whose datasets and functions may run on the nodes.
        flags: More flags of `headrace node`.
        timeout: Seconds to wait for the first node.
        **actor_options: Ray's, such as `resources`, `memory`, `num_gpus` and `runtime_env`.
    """
    if count is not None and not (isinstance(count, int) and 1 <= count <= MOST_NODES):
        raise _core.GraphError(f"count must be an integer from 1 to {MOST_NODES}, not {count!r}")
    if isinstance(flags, str):
        raise _core.GraphError(f"flags must be a list of words, not the text {flags!r}")
    if not (roots := _anchored(data_root)):
        raise _core.GraphError("data_root names no folder or URL")
    if own := actor_options.keys() & {"name", "lifetime", "max_restarts", "get_if_exists"}:
        raise _core.GraphError(f"Headrace keeps the actors itself, so it takes no {min(own)}")
    if count is None and (own := actor_options.keys() & {"label_selector", "scheduling_strategy"}):
        raise _core.GraphError(f"{min(own)} needs a count; without one, choose by `resources`")
    words = (*_flags_for("data-root", roots), *_flags_for("python-module", python_modules), *flags)
    plan = Plan(count, words, {"num_cpus": num_cpus, **actor_options})
    ray.remote(**plan.actor_options)(Keeper)  # So that Ray refuses a wrong option here.

    holder = secrets.token_hex(8)
    needs = ", ".join(f"{amount:.12g} {what}" for what, amount in plan.needs().items() if amount)
    pool = Nodes(_held_keeper(plan, holder), holder, needs or "no resources")
    try:
        pool.wait(1, timeout)
    except BaseException:
        pool.close()
        raise
    return pool
