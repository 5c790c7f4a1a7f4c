"""The part of the benchmark for S3. It runs as a script, in a network of its own."""

import os
import pickle
import select
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from typing import Any

import synthetic
from local_s3 import LocalS3
from measure import ISOLATED, RECIPE, Bench, compare

DELAY_SECONDS = 0.02


def s3(bench: Bench) -> None:
    if bench.args.weed:
        subprocess.run([*ISOLATED, sys.executable, __file__], input=pickle.dumps(bench), check=True)


def delay_requests(port: int) -> None:
    """Holds back each packet that opens a connection to `port` or carries a request there.

    A relay would also have to copy the answers, on the cores that are being measured.
    """
    from netfilterqueue import COPY_META, NetfilterQueue

    held: deque[tuple[float, Any]] = deque()
    queue = NetfilterQueue()
    queue.bind(0, lambda packet: held.append((time.monotonic(), packet)), mode=COPY_META)

    def seconds_left() -> float | None:
        return max(0, held[0][0] + DELAY_SECONDS - time.monotonic()) if held else None

    def serve() -> None:
        while True:
            if select.select([queue.get_fd()], [], [], seconds_left())[0]:
                queue.run(block=False)
            while seconds_left() == 0:
                held.popleft()[1].accept()

    threading.Thread(target=serve, daemon=True).start()
    for flag in ("SYN", "PSH"):
        rule = f"-A OUTPUT -p tcp --dport {port} --tcp-flags {flag} {flag} -j NFQUEUE"
        subprocess.run(["/usr/sbin/iptables", *rule.split()], check=True)
    with socket.create_connection(("127.0.0.1", port), timeout=10) as server:
        start = time.monotonic()
        server.sendall(b"GET /status HTTP/1.0\r\n\r\n")
        server.recv(1)
        if time.monotonic() - start < DELAY_SECONDS:
            sys.exit("requests are not delayed")


def main(bench: Bench) -> None:
    args = bench.args
    shards, from_shards = bench.scratch / "shards", bench.scratch / "shards.yaml"
    synthetic.pack(args.photos, shards, 64)
    from_shards.write_text(synthetic.read_from_shards(RECIPE.read_text()))
    # A real server is on another machine. This one, and the delay, get one core at most.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    with LocalS3(args.weed, bench.scratch / "s3") as server:
        delay_requests(server.ports["s3.port"])
        os.sched_setaffinity(0, cores)
        os.environ.update(server.environment(), HEADRACE_CACHE_DIR=str(bench.scratch / "cache"))
        for title, recipe, folder in (
            ("files", RECIPE, args.photos),
            ("shards", from_shards, shards),
        ):
            places = {"S3": server.upload(folder, f"bench/{title}"), "Local": folder}
            contenders = {
                name: bench.headrace(recipe, args.steps, f"--set=data={place}")
                for name, place in places.items()
            }
            compare(f"From {title}, 20 ms away", "samples/s", contenders, args.rounds)


if __name__ == "__main__":
    main(pickle.load(sys.stdin.buffer))
