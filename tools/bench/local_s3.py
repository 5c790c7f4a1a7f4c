"""A SeaweedFS server on loopback, for benchmarks and tests."""

import contextlib
import json
import os
import socket
import socketserver
import subprocess
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Self

KEY_ID, SECRET = "headrace", "only-for-loopback"


def free_ports(count: int) -> list[int]:
    """Below the range of outgoing connections, so that they stay free over a restart."""
    ports: list[int] = []
    for port in range(10_000 + os.getpid() % 1000 * 20, 32_000):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            break
    return ports


class LocalS3:
    def __init__(self, weed: Path, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        names = [
            f"{part}.port{kind}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        identity = {
            "name": KEY_ID,
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
            "actions": ["Read", "List", "Write"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.command = [
            str(weed.absolute()),
            "server",
            "-s3",
            "-dir=.",
            "-s3.config=s3.json",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
        ]
        self.command += [
            "-master.telemetry=false",
            "-master.peers=none",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=64",
            "-s3.port.iceberg=0",
        ]
        self.command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        self.command += [f"-{name}={port}" for name, port in self.ports.items()]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)
        while self.process.poll() is None:
            with (
                contextlib.suppress(OSError),
                socket.create_connection(("127.0.0.1", self.ports["s3.port"])),
            ):
                return
            time.sleep(0.1)
        raise RuntimeError((self.folder / "log").read_text())

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def environment(self, port: int | None = None) -> dict[str, str]:
        endpoint = f"http://127.0.0.1:{port or self.ports['s3.port']}"
        return {
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": "",
            "no_proxy": "127.0.0.1",
        }

    def upload(self, folder: Path, prefix: str) -> str:
        """`prefix` starts with the bucket."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for file in (path for path in folder.rglob("*") if path.is_file()):
            key = urllib.parse.quote(f"{prefix}/{file.relative_to(folder)}")
            url = f"http://127.0.0.1:{self.ports['filer.port']}/buckets/{key}"
            opener.open(urllib.request.Request(url, file.read_bytes(), method="PUT")).close()
        return f"s3://{prefix}"


@contextlib.contextmanager
def delayed(port: int, seconds: float) -> Iterator[int]:
    """Gives a port that leads to `port`, and holds back each request."""

    def relay(source: socket.socket, target: socket.socket, delay: float) -> None:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                if delay:
                    time.sleep(delay)
                target.sendall(data)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=relay, args=(server, self.request, 0), daemon=True).start()
                relay(self.request, server, seconds)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()
