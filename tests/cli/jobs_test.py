import contextlib
import http.server
import io
import json
import socket
import subprocess
import tarfile
import threading

import numpy as np
import pytest
from conftest import ROOT, command, headrace, load, wait_until
from PIL import Image

SHRINK = ROOT / "examples" / "shrink.yaml"


@pytest.fixture
def counting(tmp_path):
    path = tmp_path / "counting.yaml"
    path.write_text("""batch_size: 3
params: {out: null, count: 200}
ops:
  ids: {op: readers.range, count: ${count}}
  store: {op: writers.numpy, inputs: [ids], path: "${out}", samples_per_shard: 7}""")
    return path


@pytest.fixture
def gated(monkeypatch):
    """Serves the number n as /n.npy, but holds back 50 until its gate is set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            number = int(self.path[1:].removesuffix(".npy"))
            # A request for one byte only asks for the size, which `submit` waits for.
            if number == 50 and self.headers["Range"] != "bytes=0-0":
                server.gate.wait()
            body = io.BytesIO()
            np.save(body, np.int64(number))
            with contextlib.suppress(ConnectionError):  # The job that asked may be gone.
                self.send_response(200)
                self.send_header("Content-Length", body.tell())
                self.end_headers()
                self.wfile.write(body.getvalue())

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(http.server.ThreadingHTTPServer, "request_queue_size", 256)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.gate, server.url = threading.Event(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.gate.set()
        server.shutdown()


def shards(folder):
    return sorted(path for path in folder.glob("shard-*") if path.suffix in (".npy", ".tar"))


def job_status(pool, job):
    jobs = json.loads(headrace("status", "--json", *pool.flags).stdout)["jobs"]
    return next(entry for entry in jobs if entry["id"] == job)


def test_tar_shards_hold_the_stream_and_are_the_same_from_nodes(pool, photos, tmp_path):
    settings = [f"--set=data={photos}", "--set=shard=8", "--set=side=32"]
    headrace("run", SHRINK, *settings, f"--set=out={tmp_path / 'local'}")
    pool.add(f"--output-root={tmp_path}")
    pool.add()
    headrace("submit", SHRINK, *settings, "--set=out=far", "--wait", *pool.flags)
    local, far = shards(tmp_path / "local"), shards(tmp_path / "far")
    assert [path.read_bytes() for path in far] == [path.read_bytes() for path in local]

    members = {}
    for path in far:
        with tarfile.open(path) as tar:
            members |= {member.name: tar.extractfile(member).read() for member in tar}
    assert (len(far), len(members)) == (3, 40)
    for index in range(20):
        assert members[f"{index:09}.cls"] == str(index // 5).encode()
        assert min(Image.open(io.BytesIO(members[f"{index:09}.jpg"])).size) == 32


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_a_resubmitted_job_keeps_finished_shards(pool, gated, tmp_path, ending):
    pipeline = tmp_path / "gated.yaml"
    urls = [f"{gated.url}/{number}.npy" for number in range(200)]
    pipeline.write_text(f"""batch_size: 3
ops:
  ids: {{op: readers.numpy, files: {urls}, dtype: int64, shape: []}}
  store: {{op: writers.numpy, inputs: [ids], path: out, samples_per_shard: 7}}""")
    roots = [f"--data-root={gated.url}", f"--output-root={tmp_path}"]
    node = pool.add(*roots)
    out = tmp_path / "out"
    job = headrace("submit", pipeline, *pool.flags).stdout.strip()
    wait_until(lambda: len(shards(out)) >= 2)
    running = job_status(pool, job)
    assert running["state"] == "running"
    assert 0 < running["progress"] < 1
    assert job in headrace("status", *pool.flags).stdout
    if ending == "cancel":
        headrace("cancel", job, *pool.flags)
        wait_until(lambda: job_status(pool, job)["state"] == "cancelled")
    else:
        node.kill()
        pool.add(*roots, listen=node.address)
    finished = {path: path.stat().st_ino for path in shards(out)}
    assert 2 <= len(finished) <= 50 // 7

    gated.gate.set()
    again = headrace("submit", pipeline, "--wait", *pool.flags).stdout.strip()
    assert job_status(pool, again)["samples"] == 200 - 7 * len(finished)
    assert {path: path.stat().st_ino for path in finished} == finished
    assert sorted(out.glob("shard-*")) == shards(out)
    assert np.concatenate([np.load(path) for path in shards(out)]).tolist() == list(range(200))


def test_shards_of_another_job_are_not_mixed_in(counting, tmp_path):
    out = f"--set=out={tmp_path / 'out'}"
    headrace("run", counting, out, "--set=count=8")
    assert "another job" in headrace("run", counting, out, "--set=count=9", status=2).stderr


def test_a_skipped_sample_is_left_out_of_shards(photos, tmp_path):
    (photos / "class 0" / "00.jpg").write_bytes(b"")
    pipeline = tmp_path / "labels.yaml"
    pipeline.write_text(f"""ops:
  files: {{op: readers.file, file_root: {photos}}}
  photo: {{op: decoders.image, inputs: [files.data]}}
  store: {{op: writers.numpy, inputs: [files.label], path: {tmp_path / "shards"}}}
outputs: {{photo: photo}}""")
    headrace("run", pipeline, "--on-error=skip", "--out", tmp_path / "out")
    assert len(np.load(*shards(tmp_path / "shards"))) == len(load(tmp_path / "out" / "photo")) == 19


def test_a_node_writes_only_under_its_output_root(pool, counting, tmp_path):
    def refusal(out):
        return headrace("submit", counting, f"--set=out={out}", *pool.flags, status=1).stderr

    node = pool.add()
    assert "no --output-root" in refusal("out")
    node.kill()
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "door").symlink_to(tmp_path)
    pool.add(f"--output-root={tmp_path / 'root'}", listen=node.address)
    for out in (tmp_path / "out", "../out", "door/out", "absent/../door/out"):
        assert "outside the node's --output-root" in refusal(out)
    assert not (tmp_path / "out").exists()
    assert "no node has a job 'x'" in headrace("cancel", "x", *pool.flags, status=1).stderr


def test_a_job_can_be_cancelled_while_it_lists_its_dataset(pool, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(120)
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        pipeline = tmp_path / "rows.yaml"
        pipeline.write_text(f"""ops:
  row: {{op: readers.manifest, paths: ["{url}/rows.csv"], columns: [row], types: [int]}}
  store: {{op: writers.numpy, inputs: [row], path: out}}""")
        pool.add(f"--data-root={url}", f"--output-root={tmp_path}")
        submit = command("submit", pipeline, *pool.flags)
        with subprocess.Popen(submit, stderr=subprocess.PIPE, text=True) as process:
            try:
                with silent.accept()[0]:
                    (job,) = json.loads(headrace("status", "--json", *pool.flags).stdout)["jobs"]
                    headrace("cancel", job["id"], *pool.flags)
                    assert "cancelled" in process.communicate(timeout=60)[1]
                    wait_until(lambda: job_status(pool, job["id"])["state"] == "cancelled")
            finally:
                process.kill()
