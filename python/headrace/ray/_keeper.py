"""The Ray actor that keeps a pool's nodes running, and knows its key and addresses."""

import asyncio
import dataclasses
import secrets
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError, RayTaskError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from headrace.ray._daemon import Daemon

PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 60.0


@dataclasses.dataclass(frozen=True)
class Plan:
    count: int | None  # If None, one node on each machine that has the resources.
    flags: tuple[str, ...]
    actor_options: dict[str, Any]

    def needs(self) -> dict[str, float]:
        names = {"num_cpus": "CPU", "num_gpus": "GPU", "memory": "memory"}
        usual = {name: self.actor_options.get(option) or 0 for option, name in names.items()}
        return {**usual, **(self.actor_options.get("resources") or {})}


@dataclasses.dataclass
class Slot:
    """The place of one node in the pool."""

    address: str = ""  # Empty while its node is not running.
    failure: str = ""  # Why its node could not start at the last try.
    pause: float = PAUSE_SECONDS

    async def fail(self, reason: object) -> None:
        if self.failure != str(reason):
            print(reason, flush=True)
        self.failure = str(reason)
        await asyncio.sleep(self.pause)
        self.pause = min(2 * self.pause, LONGEST_PAUSE_SECONDS)


class Keeper:
    """It owns the daemons, so Ray ends them with it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._key = secrets.token_hex(32)
        self._holders: set[str] = set()
        self._is_closed = False
        self._changed = asyncio.Condition()
        # By number, or without a count by the id of their machine.
        self._slots: dict[int | str, Slot] = {index: Slot() for index in range(plan.count or 0)}
        work = [self._keep_anywhere(slot) for slot in self._slots.values()]
        self._work = asyncio.gather(*work or [self._keep_everywhere()])

    async def hold(self, holder: str) -> bool:
        """False if the pool is about to end."""
        self._holders.add(holder)
        return not self._is_closed

    async def release(self, holder: str) -> bool:
        """Whether that was the last holder, who must then kill this actor."""
        self._holders.discard(holder)
        self._is_closed = self._is_closed or not self._holders
        return self._is_closed

    async def key(self) -> str:
        return self._key

    async def addresses(self) -> list[str]:
        return self._addresses()

    async def addresses_other_than(self, known: list[str]) -> list[str]:
        async with self._changed:
            await self._changed.wait_for(lambda: self._addresses() != known)
            return self._addresses()

    async def why_not(self, count: int) -> str:
        """A node's failure, if so many have failed that `count` of them cannot run."""
        failures = [slot.failure for slot in self._slots.values() if slot.failure]
        return failures[0] if failures and len(self._slots) - len(failures) < count else ""

    def _addresses(self) -> list[str]:
        return sorted(slot.address for slot in self._slots.values() if slot.address)

    async def _keep_anywhere(self, slot: Slot) -> None:
        """While no machine has room, the actor is a demand that the autoscaler sees."""
        while True:
            await self._keep(slot, "SPREAD")

    async def _keep_everywhere(self) -> None:
        kept: dict[str, asyncio.Task[None]] = {}
        needs = self._plan.needs()
        while True:
            for machine in await asyncio.to_thread(ray.nodes):
                name, has = machine["NodeID"], machine["Resources"]
                if name in kept and not kept[name].done():
                    continue
                if machine["Alive"] and all(has.get(it, 0) >= needs[it] for it in needs):
                    slot = self._slots.setdefault(name, Slot())
                    place = NodeAffinitySchedulingStrategy(name, soft=False)
                    kept[name] = asyncio.create_task(self._keep(slot, place))
                else:
                    self._slots.pop(name, None)
            await asyncio.sleep(PAUSE_SECONDS)

    async def _keep(self, slot: Slot, place: Any) -> None:
        """Makes one actor, and starts its node again and again, until Ray has lost the actor."""
        options = {"scheduling_strategy": place, **self._plan.actor_options}
        daemon: Any = ray.remote(Daemon).options(**options).remote(self._plan.flags)
        while True:
            try:
                await self._serve(slot, daemon)
                await asyncio.sleep(PAUSE_SECONDS)
            except RayTaskError as error:
                await slot.fail(error.cause)
            except RayError as error:
                ray.kill(daemon)
                never_ran = isinstance(error, ActorDiedError) and error.actor_init_failed
                if never_ran or isinstance(error, RuntimeEnvSetupError):
                    return await slot.fail(f"Ray cannot make a node's actor: {error}")
                print(f"a node's actor is lost: {error}", flush=True)
                return await asyncio.sleep(PAUSE_SECONDS)

    async def _serve(self, slot: Slot, daemon: Any) -> None:
        address = await daemon.start.remote(self._key)
        slot.failure, slot.pause = "", PAUSE_SECONDS
        await self._publish(slot, address)
        try:
            await daemon.wait.remote()
        finally:
            await self._publish(slot, "")

    async def _publish(self, slot: Slot, address: str) -> None:
        slot.address = address
        async with self._changed:
            self._changed.notify_all()
