"""Runs the recipe on nodes in network namespaces, breaks them midway, and compares digests.

It needs root. No traffic leaves the namespaces that it makes.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from local_nodes import LocalNodes, Node
from measure import RECIPE

HOSTS = (1, 2)
STEPS_BEFORE_FAULT = 10


def inside(host: int) -> list[str]:
    """Host 0 is the consumer, with a link of its own to each other host."""
    return ["ip", "netns", "exec", f"headrace-{os.getpid()}-{host}"]


def on(host: int, command: str) -> None:
    subprocess.run([*inside(host), *command.split()], check=True)


@contextmanager
def network() -> Iterator[None]:
    with ExitStack() as cleanup:
        for host in (0, *HOSTS):
            name = inside(host)[-1]
            subprocess.run(["ip", "netns", "add", name], check=True)
            cleanup.callback(subprocess.run, ["ip", "netns", "delete", name])
        for host in HOSTS:
            on(0, f"ip link add to{host} type veth peer name wire netns {inside(host)[-1]}")
            for end, device, number in ((0, f"to{host}", 1), (host, "wire", 2)):
                on(end, f"ip address add 10.74.{host}.{number}/24 dev {device}")
                on(end, f"ip link set {device} up")
        yield


def lose_packets(_: Node) -> None:
    for host in HOSTS:
        on(host, "ip link set wire gso_max_segs 1")  # Or a packet would be up to 64 KiB.
    for host in (0, *HOSTS):
        on(host, "nft add table lossy")
        on(host, "nft add chain lossy in { type filter hook input priority 0 ; }")
        on(host, "nft add rule lossy in numgen random mod 100 < 2 drop")


FAULTS: dict[str, Callable[[Node], None]] = {
    "none": lambda _: None,
    "kill": Node.kill,
    "freeze": lambda node: node.process.send_signal(signal.SIGSTOP),
    "partition": lambda _: on(HOSTS[0], "ip link set wire down"),
    "2% packet loss": lose_packets,
}


def delivery_times(job: subprocess.Popen[str], checkpoint: Path) -> Iterator[float]:
    """The checkpoint is rewritten after every step."""
    last = b""
    while job.poll() is None:
        with suppress(FileNotFoundError):
            if (current := checkpoint.read_bytes()) != last:
                last = current
                yield time.monotonic()
        time.sleep(0.002)


def run_with(fault: str, headrace: Path, photos: Path, recipe: list[str]) -> tuple[str, float]:
    """Returns the digest, and the longest wait for a step after the fault."""
    with network(), LocalNodes(headrace, photos) as pool:
        for host in HOSTS:
            pool.add(listen=f"10.74.{host}.2:7410", prefix=inside(host))
        checkpoint = Path(pool.scratch.name) / "checkpoint"
        job = pool.start_job(*recipe, f"--checkpoint={checkpoint}", prefix=inside(0))
        times: list[float] = []
        for moment in delivery_times(job, checkpoint):
            times.append(moment)
            if len(times) == STEPS_BEFORE_FAULT:
                FAULTS[fault](pool.nodes[0])
        output, log = job.communicate()
    if job.returncode != 0:
        sys.exit(f"{fault}: {log}")
    waits = [times[step] - times[step - 1] for step in range(STEPS_BEFORE_FAULT, len(times))]
    return json.loads(output)["digest"], max(waits)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev faults", description=__doc__)
    parser.add_argument("photos", type=Path, help="class folders of JPEGs")
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--steps", type=int, default=120)
    args = parser.parse_args()
    headrace, photos = args.bin / "headrace", args.photos.resolve()
    recipe = [str(RECIPE), f"--set=data={photos}", "--digest"]
    recipe += [f"--steps={args.steps}", f"--epochs={args.steps}"]
    local = json.loads(subprocess.check_output([headrace, "run", "--json", *recipe]))["digest"]
    print(f"{'Fault':<18}{'Digest':<36}Longest wait for a step\n{'no nodes':<18}{local}")
    for fault in FAULTS:
        digest, wait = run_with(fault, headrace, photos, recipe)
        print(f"{fault:<18}{digest:<36}{wait:.2f} s", flush=True)
        if digest != local:
            sys.exit("the stream changed")


if __name__ == "__main__":
    main()
