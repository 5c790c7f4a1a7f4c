"""The Ray actor that keeps a pool's nodes running, and knows its key and addresses."""

import asyncio
import dataclasses
import secrets
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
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


class Keeper:
    """It owns the daemons, so Ray ends them with it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._key = secrets.token_hex(32)
        self._addresses: set[str] = set()
        self._failure = ""  # Why the last node that could not start did not.
        self._changed = asyncio.Condition()
        work = [self._keep_anywhere() for _ in range(plan.count or 0)] or [self._keep_everywhere()]
        self._work = asyncio.gather(*work)

    async def key(self) -> str:
        return self._key

    async def state(self) -> tuple[list[str], str]:
        return sorted(self._addresses), self._failure

    async def addresses_other_than(self, known: list[str]) -> list[str]:
        async with self._changed:
            await self._changed.wait_for(lambda: self._addresses != set(known))
            return sorted(self._addresses)

    async def _keep_anywhere(self) -> None:
        """While no machine has room, the actor is a demand that the autoscaler sees."""
        while True:
            await self._keep("SPREAD")

    async def _keep_everywhere(self) -> None:
        kept: dict[str, asyncio.Task[None]] = {}
        needs = self._plan.needs()
        while True:
            kept = {name: task for name, task in kept.items() if not task.done()}
            for machine in await asyncio.to_thread(ray.nodes):
                name, has = machine["NodeID"], machine["Resources"]
                fits = all(has.get(resource, 0) >= amount for resource, amount in needs.items())
                if machine["Alive"] and fits and name not in kept:
                    place = NodeAffinitySchedulingStrategy(name, soft=False)
                    kept[name] = asyncio.create_task(self._keep(place))
            await asyncio.sleep(PAUSE_SECONDS)

    async def _keep(self, place: Any) -> None:
        """Makes one actor, and starts its node again and again, until Ray has lost the actor."""
        options = {"scheduling_strategy": place, **self._plan.actor_options}
        daemon: Any = ray.remote(Daemon).options(**options).remote(self._plan.flags)
        pause = PAUSE_SECONDS
        while True:
            try:
                await self._serve(daemon)
                pause = PAUSE_SECONDS
            except RayTaskError as error:
                self._failure = str(error.cause)
                print(self._failure, flush=True)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            except RayError as error:
                print(f"a node's actor is lost: {error}", flush=True)
                ray.kill(daemon)
                return await asyncio.sleep(PAUSE_SECONDS)
            await asyncio.sleep(pause)

    async def _serve(self, daemon: Any) -> None:
        address = await daemon.start.remote(self._key)
        self._failure = ""
        await self._publish(self._addresses | {address})
        try:
            await daemon.wait.remote()
        finally:
            await self._publish(self._addresses - {address})

    async def _publish(self, addresses: set[str]) -> None:
        self._addresses = addresses
        async with self._changed:
            self._changed.notify_all()
