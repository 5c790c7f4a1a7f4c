"""Loaders that read from a slow server."""

import http.server
import subprocess
import sys
import threading
import time

import pytest

PROGRAM = """
import os, resource, sys
import headrace as hr

resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
urls = [f"{sys.argv[1]}/{number}" for number in range(600)]
make = hr.pipeline(lambda: hr.fn.readers.file(files=urls), batch_size=100, threads=8)
threads = 0
with make() as training, make() as validation:
    for _ in zip(training, validation, strict=True):
        threads = max(threads, len(os.listdir("/proc/self/task")))
        spare = [open(os.devnull) for _ in range(100)]
        del spare
print(threads)
"""


class SlowHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.clients.append(self.client_address)
        time.sleep(self.server.latency)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc")


@pytest.fixture
def slow(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(http.server.ThreadingHTTPServer, "request_queue_size", 1024)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), SlowHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_loaders_share_connections_and_latency_adds_no_thread(slow):
    def most_threads(latency):
        slow.latency, slow.clients = latency, []
        url = f"http://127.0.0.1:{slow.server_port}"
        return int(subprocess.check_output([sys.executable, "-c", PROGRAM, url]))

    assert most_threads(0) == most_threads(0.1) < 100
    # Later, closing one loader cuts its connections, and the other opens new ones.
    assert len(set(slow.clients[:1000])) == 256 // 4
