"""HTTP and S3, on loopback."""

import hashlib
import http.server
import io
import json
import os
import random
import re
import shutil
import signal
import ssl
import subprocess
import tarfile
import threading
import urllib.parse

import pytest
import synthetic
from conftest import ROOT, TRAIN, command, headrace, run, wait_until
from local_s3 import LocalS3, delayed
from pipelines import numbers, pipeline_file, read, texts


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", sent=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body[:sent])
        self.close_connection = sent is not None
        self.server.bytes_sent += len(body[:sent])

    def do_GET(self):
        server = self.server
        server.clients.add(self.client_address)
        path = server.root / urllib.parse.unquote(self.path[1:])
        if server.failures:
            return self.answer(server.failures.pop())
        if self.path in server.redirects:
            return self.answer(302, Location=server.redirects[self.path])
        if not path.is_file():
            return self.answer(404)
        data = path.read_bytes()
        tag = hashlib.sha1(data).hexdigest()
        if self.headers["If-None-Match"] == tag:
            return self.answer(304)
        first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        first, body = int(first), data[int(first) : int(last or len(data)) + 1]
        span = f"bytes {first}-{first + len(body) - 1}/{len(data)}"
        return self.answer(206, body, server.cut(first), ETag=tag, Content_Range=span)


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(http.server.ThreadingHTTPServer, "request_queue_size", 256)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(
            root=tmp_path,
            failures=[],
            redirects={},
            clients=set(),
            bytes_sent=0,
            cut=lambda first: None,
        )
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def s3(tmp_path, monkeypatch):
    weed = ROOT / "build" / "seaweedfs" / "bin" / "weed"
    if not weed.exists():
        pytest.skip("SeaweedFS is absent; tools/dev installs it if it finds micromamba")
    with LocalS3(weed, tmp_path / "s3") as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def from_shards(photos, tmp_path):
    """The training recipe, for the photos in tmp_path/shards."""
    synthetic.pack(photos, tmp_path / "shards", 7)
    (tmp_path / "shards.yaml").write_text(synthetic.read_from_shards(TRAIN.read_text()))
    return tmp_path / "shards.yaml"


def test_cut_and_refused_answers_are_retried(web, photos, from_shards, monkeypatch):
    web.failures, web.cut = [503, 500, 429], lambda first: 20_000
    shards = web.url + "/shards/{000..002}.tar"
    assert run(from_shards, shards)["digest"] == run(TRAIN, photos)["digest"]
    monkeypatch.setenv("HEADRACE_STORAGE_PATIENCE", "1")
    web.cut = lambda first: max(0, 5000 - first) if first < 5001 else None
    message = headrace(
        "run", from_shards, f"--set=data={shards}", "--on-error=skip", status=1
    ).stderr
    assert ".tar: gave up at byte 5000" in message


@pytest.mark.parametrize("new", ["short", "b" * 9000, "long" * 90_000], ids=len)
def test_a_file_replaced_during_its_download_is_read_anew(web, tmp_path, new):
    (tmp_path / "a").write_text("a" * 9000)

    def cut_and_replace(_):
        (tmp_path / "a").write_text(new)
        web.cut = lambda first: None
        return 3

    web.cut = cut_and_replace
    assert texts(read("file", ["data"], files=f"{web.url}/a")[0]) == [new]


def test_an_answer_of_unknown_or_wrong_size(web, monkeypatch):
    def without_length(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + b"abc" * 100_000)
        handler.close_connection = True

    monkeypatch.setattr(Handler, "do_GET", without_length)
    assert texts(read("file", ["data"], files=f"{web.url}/a")[0]) == ["abc" * 100_000]
    monkeypatch.setattr(
        Handler, "do_GET", lambda self: self.answer(206, b"abcdef", Content_Range="bytes 0-2/3")
    )
    assert "/a: the server sent more bytes" in read(
        "file", ["data"], files=f"{web.url}/a", status=1
    )


def test_connections_are_kept_and_a_missing_file_is_a_bad_sample(web, tmp_path, monkeypatch):
    # How many connections open depends on the cores and the load, up to a quarter of this limit.
    limited = ["prlimit", "--nofile=256", *command()]
    monkeypatch.setattr("conftest.command", lambda *args: [*limited, *map(str, args)])
    (tmp_path / "a b+é.txt").write_text("content")
    (tmp_path / "list.txt").write_text("a b+é.txt 1\n" * 600 + "gone.txt 2\n")
    data, _ = read("file", ["data", "label"], "--on-error=skip", file_list=f"{web.url}/list.txt")
    assert texts(data) == ["content"] * 600
    assert len(web.clients) < 100
    assert "gone.txt (sample 0): not found" in read(
        "file", ["data"], files=f"{web.url}/gone.txt", status=1
    )


def test_https_needs_a_trusted_certificate(web, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=web -addext"
    subprocess.run(
        [*request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
        check=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    monkeypatch.setattr(
        web, "finish_request", lambda s, peer: Handler(context.wrap_socket(s, True), peer, web)
    )
    draws = random.Random(1)
    contents = [draws.randbytes(int(2 ** draws.uniform(0, 22))) for _ in range(150)]
    for index, content in enumerate(contents):
        (tmp_path / str(index)).write_bytes(content)
    urls = [f"https://127.0.0.1:{web.server_port}/{index}" for index in range(150)]
    assert "certificate" in read("file", ["data"], files=urls[0], status=1)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
    assert [data.tobytes() for data in read("file", ["data"], files=urls)[0]] == contents


def test_more_requests_are_in_flight_than_one_loop_takes(web, monkeypatch):
    everyone = threading.Barrier(150, timeout=60)

    def when_all_have_asked(handler):
        everyone.wait()
        handler.answer(200, handler.path.encode())

    monkeypatch.setattr(Handler, "do_GET", when_all_have_asked)
    paths = [f"/{index}" for index in range(150)]
    urls = [web.url + path for path in paths]
    assert texts(read("file", ["data"], "--threads=3", "--batch-size=50", files=urls)[0]) == paths


def test_a_retry_passes_over_the_kept_connections(web, monkeypatch):
    came_on_a_new_one = []

    def refuse_once(handler):
        if handler.path == "/99":
            came_on_a_new_one.append(handler.client_address not in web.clients)
        web.clients.add(handler.client_address)
        handler.answer(503 if handler.path == "/99" and len(came_on_a_new_one) == 1 else 200, b"a")

    monkeypatch.setattr(Handler, "do_GET", refuse_once)
    read("file", ["data"], files=[f"{web.url}/{index}" for index in range(100)])
    assert came_on_a_new_one[1:] == [True]


def test_ctrl_c_ends_a_job_whose_server_is_silent(web, tmp_path, monkeypatch):
    asked, over = [], threading.Event()

    def stay_silent(handler):
        asked.append(handler.path)
        over.wait()

    monkeypatch.setattr(Handler, "do_GET", stay_silent)
    reader = {"op": "readers.file", "files": [f"{web.url}/{index}" for index in range(20)]}
    pipeline = pipeline_file(tmp_path, {"in": reader}, ["in.data"])
    with subprocess.Popen(command("run", pipeline)) as job:
        wait_until(lambda: len(asked) == 20)
        job.send_signal(signal.SIGINT)
    over.set()
    assert job.returncode in (-signal.SIGINT, 128 + signal.SIGINT) and len(asked) == 20


def test_the_disk_cache_is_bounded_and_never_stale(web, tmp_path, own_cache, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_MIB", "1")
    for index in range(30):
        (tmp_path / str(index)).write_text(f"{index:03}" * 30_000)
    urls = [f"{web.url}/{index}" for index in range(30)]
    read("file", ["data"], files=urls[:3])
    (tmp_path / "0").write_text("new")
    web.bytes_sent = 0
    assert texts(read("file", ["data"], files=urls[:3])[0]) == [
        "new",
        "001" * 30_000,
        "002" * 30_000,
    ]
    assert web.bytes_sent == 3
    read("file", ["data"], files=urls)
    assert (
        0 < sum(file.stat().st_size for file in own_cache.rglob("*") if file.is_file()) <= 1 << 20
    )


def test_a_node_reaches_only_its_prefixes(web, pool, tmp_path):
    for name in ("open/a", "opened/a"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(name)
    web.redirects = {"/open/inside": f"{web.url}/open/a", "/open/outside": f"{web.url}/opened/a"}
    pool.add(f"--data-root={web.url}/open")
    assert (
        texts(
            read(
                "file", ["data"], *pool.flags, files=[f"{web.url}/open/a", f"{web.url}/open/inside"]
            )[0]
        )
        == ["open/a"] * 2
    )
    for path in ("opened/a", "open/../opened/a", "open/%2e%2e/opened/a", "open/outside"):
        web.bytes_sent = 0
        assert "data-root" in read(
            "file", ["data"], *pool.flags, files=f"{web.url}/{path}", status=2
        )
        assert web.bytes_sent == 0


def test_folder_shards_and_s3_give_one_stream(s3, photos, from_shards, pool, tmp_path, monkeypatch):
    (photos / "class 0" / "00.jpg").rename(photos / "class 0" / "00 a+b&c=é%20.jpg")
    expected = run(TRAIN, photos)["digest"]
    files, shards = (
        s3.upload(photos, "data/my photos"),
        s3.upload(tmp_path / "shards", "data/shards"),
    )
    assert run(from_shards, tmp_path / "shards")["digest"] == expected
    assert run(TRAIN, files)["digest"] == expected
    assert run(from_shards, shards + "/*.tar")["digest"] == expected
    pool.add("--data-root=s3://data")
    assert run(from_shards, shards, *pool.flags)["digest"] == expected
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "SignatureDoesNotMatch" in headrace("run", TRAIN, f"--set=data={files}", status=2).stderr


def test_s3_listings_are_paged(s3, tmp_path):
    (tmp_path / "many").mkdir()
    for index in range(1100):
        (tmp_path / "many" / f"{index:04}").write_bytes(bytes([index % 251]))
    (data,) = read(
        "file", ["data"], file_root=s3.upload(tmp_path / "many", "many"), file_filters="*"
    )
    assert numbers(data) == [index % 251 for index in range(1100)]


def test_an_s3_restart_loses_nothing(s3, photos, tmp_path, monkeypatch):
    arguments = ["--epochs=30", "--batch-size=4"]
    checkpoint = tmp_path / "checkpoint"
    with delayed(s3.ports["s3.port"], 0.02) as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.environment(port)["AWS_ENDPOINT_URL_S3"])
        words = command(
            "run",
            TRAIN,
            f"--set=data={s3.upload(photos, 'data')}",
            "--json",
            "--digest",
            "--memory-budget-mib=1",
            f"--checkpoint={checkpoint}",
            *arguments,
        )
        with subprocess.Popen(words, stdout=subprocess.PIPE) as job:
            wait_until(checkpoint.exists)
            s3.kill()
            assert job.poll() is None
            s3.start()
            summary = json.load(job.stdout)
    assert (summary["samples"], summary["digest"]) == (
        600,
        run(TRAIN, photos, *arguments)["digest"],
    )


def test_no_message_shows_a_password_or_a_signature(web, tmp_path):
    (tmp_path / "a?sig=SECRET").write_text("no image")
    (tmp_path / "good").write_text("P2 1 1 1 1")
    with_password = web.url.replace("//", "//me:SECRET@")
    urls = [f"{with_password}/gone", f"{web.url}/gone?sig=SECRET", f"{web.url}/a?sig=SECRET"]
    ops = {
        "in": {"op": "readers.file", "files": [f"{web.url}/good", *urls]},
        "image": {"op": "decoders.image", "inputs": ["in.data"]},
    }
    pipeline = pipeline_file(tmp_path, ops, ["image"])
    for words in (["run", "--on-error=skip", "--json"], ["check", "--data"]):
        done = subprocess.run(command(*words, pipeline), capture_output=True, text=True)
        said = done.stdout + done.stderr
        assert "SECRET" not in said
        assert all(
            url.replace("me:SECRET", "***").replace("sig=SECRET", "***") in said for url in urls
        )


@pytest.fixture
def bucket(web, monkeypatch):
    """The keys of s3://data, each of which holds its own name. No other bucket exists."""
    keys = []

    def answer_as_s3(handler):
        path, _, query = urllib.parse.unquote(handler.path).partition("?")
        if not path.startswith("/data/"):
            return handler.answer(404, b"<Error><Code>NoSuchBucket</Code></Error>")
        if not query:
            key = path.removeprefix("/data/")
            return handler.answer(200, key.encode()) if key in keys else handler.answer(404)
        prefix = query.partition("prefix=")[2]
        found = {re.match(f"{prefix}[^/]*/?", key)[0] for key in keys if key.startswith(prefix)}
        folder = "<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>"
        file = "<Contents><Key>{}</Key></Contents>"
        page = "".join((folder if key.endswith("/") else file).format(key) for key in found)
        return handler.answer(200, f"<ListBucketResult>{page}</ListBucketResult>".encode())

    monkeypatch.setattr(Handler, "do_GET", answer_as_s3)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", web.url)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    return keys


def test_keys_with_two_slashes_are_read_or_named(bucket):
    bucket += ["set/cat/0.jpg", "set/cat//1.jpg", "set/dog///2.jpg"]
    data, labels = read("file", ["data", "label"], file_root="s3://data/set")
    assert (texts(data), numbers(labels)) == (bucket, [0, 0, 1])
    bucket.append("set//cat/3.jpg")
    assert "s3://data/set//" in read("file", ["data"], file_root="s3://data/set", status=2)


def test_a_missing_key_is_a_bad_sample_but_a_missing_bucket_stops_the_job(bucket):
    bucket.append("a")
    (data,) = read("file", ["data"], "--on-error=skip", files=["s3://data/a", "s3://data/b"])
    assert texts(data) == ["a"]
    files = ["s3://data/a", "s3://typo/b"]
    message = read("file", ["data"], "--on-error=skip", files=files, status=1)
    assert "s3://typo/b: the bucket does not exist" in message


def test_a_refusal_is_no_bad_sample(web, tmp_path):
    (tmp_path / "a").write_text("a")
    web.failures = [403] * 100
    files = [f"{web.url}/a"] * 2
    message = read("file", ["data"], "--on-error=skip", files=files, status=1)
    assert "the server answered 403" in message and "skipped" not in message


def compressed_shards(folder, count):
    """Each unpacks to a little over 1 MiB. Gives the pipeline that reads them."""
    folder.mkdir()
    for number in range(count):
        with tarfile.open(folder / f"{number}.tar.gz", "w:gz") as shard:
            member = tarfile.TarInfo("a.bin")
            member.size = 1 << 20
            shard.addfile(member, io.BytesIO(bytes(member.size)))
    reader = {"op": "readers.webdataset", "paths": str(folder), "ext": ["bin"]}
    return pipeline_file(folder.parent, {"in": reader}, ["in"])


def test_shards_that_cannot_fit_the_cache_are_refused_with_their_size(tmp_path, own_cache):
    job = ["run", compressed_shards(tmp_path / "shards", 80), "--cache-dir", tmp_path / "small"]
    message = headrace(*job, "--cache-limit-mib=10", status=1).stderr
    assert "its 80 compressed shard(s)" in message and "may take 10 MiB" in message
    needed = int(re.search(r"need about (\d+) MiB", message)[1])
    assert 80 < needed < 88
    headrace(*job, f"--cache-limit-mib={needed}")
    assert not list(own_cache.iterdir())


def test_a_new_shard_evicts_no_copy_of_its_own_set(tmp_path, own_cache):
    other = compressed_shards(tmp_path / "other", 3).rename(tmp_path / "other.yaml")
    job = ["run", compressed_shards(tmp_path / "shards", 80), "--cache-limit-mib=85"]
    headrace(*job)
    copies = {path: path.stat().st_ino for path in own_cache.glob("unpacked/*/*.v2")}
    for path in copies:
        os.link(path, tmp_path / path.parent.name)  # So that no new copy gets the same inode.
    headrace("run", other, "--cache-limit-mib=85")
    for number in range(3):
        shutil.copy(tmp_path / "shards" / "0.tar.gz", tmp_path / "shards" / f"!{number}.tar.gz")
    headrace(*job)
    assert len(copies) == 80 and {path: path.stat().st_ino for path in copies} == copies


def test_copies_of_staged_shards_do_not_pile_up(tmp_path, own_cache):
    for job in range(3):
        headrace("run", compressed_shards(tmp_path / f"job {job}", 2))
        shutil.rmtree(tmp_path / f"job {job}")
    assert len(list((own_cache / "unpacked").iterdir())) == 2


def test_a_node_has_its_own_cache_options(pool, tmp_path):
    job = ["run", compressed_shards(tmp_path / "shards", 2), "--cache-limit-mib=0"]
    pool.add(f"--cache-dir={tmp_path / 'of the node'}")
    headrace(*job, *pool.flags)
    assert len(list((tmp_path / "of the node" / "unpacked").iterdir())) == 2
