"""Each verdict, by causing its bottleneck many times over."""

import http.server
import json
import socket
import socketserver
import threading
import time
from contextlib import contextmanager

from conftest import TRAIN, headrace, run
from pipelines import pipeline_file


def verdict(summary):
    return summary["profile"]["verdict"]


def run_ops(folder, ops, *flags):
    path = pipeline_file(folder, ops, [list(ops)[-1]])
    return json.loads(headrace("run", path, "--json", *flags).stdout)


def decoding(photos):
    return {
        "files": {"op": "readers.file", "file_root": photos},
        "photo": {"op": "decoders.image", "inputs": ["files.data"]},
    }


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_decode(photos):
    found = verdict(run(TRAIN, photos, "--epochs", 10, "--threads", 1))
    assert found["limit"] == "decode" and "photo" in found["name"]


def test_an_operator_here_and_on_a_node(photos, tmp_path, pool):
    ops = decoding(photos)
    ops["slow"] = {"op": "delay", "inputs": ["photo"], "ms": 60}
    found = verdict(run_ops(tmp_path, ops, "--threads", 1))
    assert (found["limit"], found["name"], found["node"]) == ("operator", "slow", "")
    node = pool.add()
    found = verdict(run_ops(tmp_path, ops, *pool.flags))
    assert (found["limit"], found["name"], found["node"]) == ("operator", "slow", node.address)


def test_storage(photos, tmp_path):
    class Slow(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=photos / "class 0")

        def log_message(self, *_):
            time.sleep(0.3)

    with serving(http.server.HTTPServer(("127.0.0.1", 0), Slow)) as address:
        ops = decoding(photos)
        urls = [f"http://{address}/{number:02}.jpg" for number in range(0, 20, 4)]
        ops["files"] = {"op": "readers.file", "files": urls}
        found = verdict(run_ops(tmp_path, ops, "--epochs", 2))
    assert (found["limit"], found["name"]) == ("storage", "files")


def test_network(photos, tmp_path, pool):
    host, port = pool.add().address.split(":")

    def relay(source, target):
        try:
            while data := source.recv(16384):
                target.sendall(data)
                time.sleep(len(data) / 1e6)
            target.shutdown(socket.SHUT_WR)
        except OSError:
            pass

    class SlowLink(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((host, int(port))) as node:
                threading.Thread(target=relay, args=(self.request, node), daemon=True).start()
                relay(node, self.request)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), SlowLink)
    server.daemon_threads = True
    with serving(server) as address:
        flags = (f"--key-file={pool.key_file}", f"--nodes={address}", "--epochs=2")
        assert verdict(run_ops(tmp_path, decoding(photos), *flags))["limit"] == "network"


def test_slurm_limits_the_threads(photos, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert run(TRAIN, photos)["profile"]["threads"] == 1


def test_the_table(photos):
    lines = headrace("run", TRAIN, f"--set=data={photos}", "--profile").stdout.splitlines()
    assert any("starved s" in line for line in lines)
    assert any("files" in line and " 20 " in line for line in lines)
    assert lines[-1].startswith("limited by ")


def test_one_timeline_across_nodes(photos, tmp_path, pool):
    addresses = {pool.add().address for _ in range(2)}
    path = tmp_path / "trace.json"
    summary = run(TRAIN, photos, "--epochs=5", "--batch-size=5", "--trace", path, *pool.flags)
    events = json.loads(path.read_text())["traceEvents"]
    processes = {
        event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"
    }
    spans = [event for event in events if event["ph"] == "X"]
    decoders = {processes[span["pid"]] for span in spans if "photo" in span["name"]}
    assert {name.split()[-1] for name in decoders} == addresses
    assert any(span["name"] == "waits" for span in spans)
    assert all(span["dur"] >= 0 and 0 <= span["ts"] < 2e6 * summary["seconds"] for span in spans)


def test_an_unwritable_trace_fails_first(photos, tmp_path):
    path = tmp_path / "absent" / "trace.json"
    done = headrace("run", TRAIN, f"--set=data={photos}", "--trace", path, status=1)
    assert str(path) in done.stderr and done.stdout == ""
