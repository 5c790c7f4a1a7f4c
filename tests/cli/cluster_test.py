import hashlib
import json
import shutil
import signal
import socket
import subprocess
import urllib.request

import pytest
from conftest import BIN, TRAIN, command, headrace, run, wait_until
from local_nodes import Node

LONG = ["--batch-size=4", "--epochs=60"]


def start_midway(pool, photos, *flags):
    checkpoint = photos.parent / "checkpoint"
    job = pool.start_job(
        TRAIN, f"--set=data={photos}", "--digest", f"--checkpoint={checkpoint}", *LONG, *flags
    )
    wait_until(checkpoint.exists)
    return job


def finish(job, photos):
    output, log = job.communicate()
    assert job.returncode == 0, log
    assert json.loads(output)["digest"] == run(TRAIN, photos, *LONG)["digest"]
    return log


def refusal(pool, data, *flags, status=2):
    return headrace("run", TRAIN, f"--set=data={data}", *pool.flags, *flags, status=status).stderr


def test_the_digest_is_the_same_on_any_number_of_nodes(pool, photos):
    flags = ["--batch-size=3", "--epochs=4"]
    local = run(TRAIN, photos, *flags)["digest"]
    for count in (1, 2, 4):
        while len(pool.nodes) < count:
            pool.add()
        assert run(TRAIN, photos, *flags, *pool.flags)["digest"] == local
    assert run(TRAIN, photos, *flags, *pool.flags, "--no-optimize")["digest"] == local
    status = json.loads(headrace("status", "--json", *pool.flags).stdout)
    assert all(node["samples"] > 0 for node in status["nodes"])


def test_a_checkpoint_moves_between_local_and_cluster_runs(pool, photos, tmp_path):
    pool.add()
    digests = []
    for name, flags in (("stays", []), ("moves", pool.flags)):
        shared = ["--batch-size=4", "--shard=1/2", f"--checkpoint={tmp_path / name}"]
        run(TRAIN, photos, *shared, "--steps=1")
        digests.append(run(TRAIN, photos, *shared, "--epochs=2", *flags)["digest"])
    assert digests[0] == digests[1]


def test_a_killed_node(pool, photos):
    victim, _ = pool.add(), pool.add()
    job = start_midway(pool, photos)
    victim.kill()
    assert f"lost node {victim.address}" in finish(job, photos)


def test_a_frozen_node_and_an_added_one(pool, photos):
    victim = pool.add()
    job = start_midway(pool, photos)
    victim.process.send_signal(signal.SIGSTOP)
    assert f"lost node {victim.address}" in job.stderr.readline()
    added = pool.add()
    assert f"node {added.address} joined" in finish(job, photos)


def test_a_node_that_thaws_late(pool, photos):
    victim, _ = pool.add(), pool.add()
    job = start_midway(pool, photos)
    victim.process.send_signal(signal.SIGSTOP)
    with pytest.raises(subprocess.TimeoutExpired):
        job.wait(0.5)
    victim.process.send_signal(signal.SIGCONT)
    finish(job, photos)


def test_a_restarted_node(pool, photos):
    victim = pool.add()
    job = start_midway(pool, photos)
    victim.kill()
    pool.add(listen=victim.address)
    assert f"node {victim.address} joined" in finish(job, photos)


def test_a_draining_node_finishes_its_steps(pool, photos):
    leaver, _ = pool.add(), pool.add()
    job = start_midway(pool, photos)
    leaver.process.terminate()
    assert leaver.process.wait() == 0
    log = finish(job, photos)
    assert "it is shutting down" in log
    assert "lost node" not in log


def test_without_nodes_a_job_waits_and_then_names_them(pool, photos):
    victim = pool.add()
    job = start_midway(pool, photos, "--node-wait=1")
    victim.kill()
    last = job.communicate()[1].splitlines()[-1]
    assert job.returncode == 1
    assert "no node could take steps for 1 s" in last
    assert victim.address in last
    assert victim.address in refusal(pool, photos, "--node-wait=0", status=1)


def test_ctrl_c_ends_the_wait_for_a_node(pool, photos):
    pool.add().kill()
    job = pool.start_job(TRAIN, f"--set=data={photos}", "--node-wait=10000")
    assert "waiting up to" in job.stderr.readline()
    job.send_signal(signal.SIGINT)
    assert job.wait() in (-signal.SIGINT, 128 + signal.SIGINT)


@pytest.mark.parametrize(("death", "cost"), [(signal.SIGSEGV, 3), (signal.SIGKILL, 5)])
def test_a_sample_that_kills_nodes_is_named(pool, photos, tmp_path, death, cost):
    for _ in range(7):
        pool.adopt(Node([BIN / "headrace-poison-node", pool.key_file, photos, int(death)]))
    pipeline = tmp_path / "poison.yaml"
    pipeline.write_text(f"""batch_size: 4
ops:
  files: {{op: readers.file, file_root: {photos}}}
  fatal: {{op: delay, inputs: [files.data], ms: 0}}
outputs: {{x: fatal}}""")
    log = headrace("run", pipeline, *pool.flags, status=1).stderr
    assert f"{sorted(photos.glob('*/*'))[13]} (sample 13) brings down one node after" in log
    assert sum(node.process.poll() is None for node in pool.nodes) >= 7 - cost


def test_a_bad_sample_is_named_with_its_node(pool, photos):
    node = pool.add()
    (photos / "class 0" / "torn.jpg").write_bytes(b"\xff\xd8\xff")
    log = refusal(pool, photos, status=1)
    assert all(part in log for part in (node.address, "train.yaml:9", "torn.jpg"))
    for policy in ("--on-error=skip", "--on-error=replace"):
        remote, local = run(TRAIN, photos, policy, *pool.flags), run(TRAIN, photos, policy)
        assert (remote["digest"], remote["skipped"]) == (local["digest"], 1)


def test_only_nodes_need_the_data_and_all_must_see_the_same(pool, photos, tmp_path):
    first = pool.add()
    assert run(TRAIN, photos.name, *pool.flags)["digest"] == run(TRAIN, photos)["digest"]
    copy = shutil.copytree(photos, tmp_path / "other" / photos.name)
    (copy / "class 0" / "00.jpg").rename(copy / "class 0" / "000.jpg")
    second = pool.add(data_root=copy.parent)
    log = refusal(pool, photos.name)
    assert all(part in log for part in ("different dataset", first.address, second.address))


def test_a_node_reads_only_under_its_roots(pool, photos, tmp_path):
    root = tmp_path / "root"
    (root / "linked" / "class").mkdir(parents=True)
    (root / "linked" / "class" / "a.jpg").symlink_to(photos / "class 0" / "00.jpg")
    (root / "door").symlink_to(photos)
    pool.add(data_root=root)
    for data in (photos, f"../{photos.name}", "door", "door/../absent"):
        assert "outside the node's --data-root" in refusal(pool, data)
    assert "outside the node's" in refusal(pool, "linked", "--on-error=skip")


@pytest.mark.parametrize("suite", ["TLS_AES_128_GCM_SHA256", "TLS_CHACHA20_POLY1305_SHA256"])
def test_a_node_speaks_the_tls_of_stock_openssl(pool, suite):
    node = pool.add()
    key = hashlib.sha256(pool.key_file.read_bytes().strip()).hexdigest()
    client = ["openssl", "s_client", "-quiet", "-connect", node.address, "-ciphersuites", suite]
    client += ["-psk_identity", "headrace", "-psk", key]
    with subprocess.Popen(client, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as peer:
        start_of_frame = peer.stdout.read(2)
        peer.kill()
    assert start_of_frame == b"HR"


def test_strangers_are_turned_away_while_a_job_runs(pool, photos, tmp_path):
    node = pool.add("--metrics=127.0.0.1:0")
    metrics = node.read_address()
    job = start_midway(pool, photos)
    address = ("127.0.0.1", int(node.address.split(":")[1]))
    socket.create_connection(address).close()
    with socket.create_connection(address) as silent, socket.create_connection(address) as web:
        web.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        stranger = headrace(
            "status", f"--nodes={node.address}", f"--key-file={tmp_path / 'other'}", status=1
        )
        assert "key" in stranger.stdout
        assert silent.recv(1) == b""
    assert finish(job, photos) == ""

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert opener.open(f"http://{metrics}/healthz").read() == b"ok\n"
    text = opener.open(f"http://{metrics}/metrics").read().decode()
    values = dict(line.split() for line in text.splitlines() if not line.startswith("#"))
    assert values["headrace_refused_connections_total"] == "4"
    assert values["headrace_samples_total"] == "1200"


def test_a_stalled_consumer_stops_the_nodes_work(pool, photos):
    pool.add()
    job = start_midway(pool, photos)
    job.send_signal(signal.SIGSTOP)

    def samples():
        return json.loads(headrace("status", "--json", *pool.flags).stdout)["nodes"][0]["samples"]

    wait_until(lambda: len({samples() for _ in range(10)}) == 1)
    assert samples() < 600
    job.send_signal(signal.SIGCONT)
    finish(job, photos)


def test_nodes_that_share_a_home_share_a_key(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(photos)
    node = Node(command("node", "--listen=127.0.0.1:0"))
    try:
        assert run(TRAIN, ".", f"--nodes={node.address}")["samples"] == 20
    finally:
        node.kill()
    assert (tmp_path / "config" / "headrace" / "cluster.key").stat().st_mode & 0o777 == 0o600


def test_explain_shows_the_cut_without_calling_a_node():
    text = headrace("explain", TRAIN, "--set=data=x", "--nodes=127.0.0.1:1").stdout
    assert "150532 bytes per sample" in text.replace(",", "")
