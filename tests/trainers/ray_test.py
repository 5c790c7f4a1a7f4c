"""Nodes on a real Ray cluster of several raylets.

`tools/dev trainers` runs this in namespaces of its own, with no network but loopback, and no
processes but these.
"""

import hashlib
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import ray
import ray.train
import torch
from conftest import TRAIN, wait_until
from plain_datasets import Drawing
from ray.cluster_utils import Cluster
from ray.train.torch import TorchTrainer

import headrace as hr
import headrace.ray
from headrace.torch import DataLoader, Loader

SMALL = {"object_store_memory": 100 << 20}
PREP = {"resources": {"prep": 1}}
EPOCHS = 12


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "Ray must have no network"
    os.environ["HOME"] = str(tmp_path_factory.mktemp("home"))  # Ray stores a token there.
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    quick = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
    head = {"num_cpus": 3, "include_dashboard": False, "_system_config": quick, **SMALL}
    made = Cluster(initialize_head=True, head_node_args=head)
    for _ in range(3):
        add_machine(made)
    ray.init(made.address)
    yield made
    ray.shutdown()
    made.shutdown()


@pytest.fixture(autouse=True)
def no_node_is_left():
    yield
    wait_until(lambda: not node_processes())


def add_machine(cluster):
    return cluster.add_node(num_cpus=2, **PREP, **SMALL)


def lose_a_machine(cluster):
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)


def node_processes():
    found = subprocess.run(["pgrep", "-f", "headrace node "], capture_output=True, text=True)
    return list(map(int, found.stdout.split()))


def recipe(photos, **options):
    return hr.load(TRAIN, {"data": photos}, batch_size=2, **options)


def add_epoch(digest, loader):
    for batch in loader:
        digest.update(batch["image"].numpy().tobytes() + batch["label"].numpy().tobytes())


def digest_of(loader, epochs=1):
    digest = hashlib.sha256()
    for _ in range(epochs):
        add_epoch(digest, loader)
    return digest.hexdigest()


def samples_by_node(nodes):
    return {node["address"]: node.get("samples", 0) for node in nodes.status()["nodes"]}


def train(config):
    rank, folder = ray.train.get_context().get_world_rank(), config["folder"]
    loader, digest = Loader(recipe(config["photos"], nodes=config["nodes"])), hashlib.sha256()
    for epoch in range(EPOCHS):
        add_epoch(digest, loader)
        (folder / f"rank {rank} has had epoch {epoch}").touch()
        wait_until(lambda epoch=epoch: not (folder / f"hold after {epoch}").exists())
    (folder / f"digest {rank}").write_text(digest.hexdigest())


def fit(function, folder, **config):
    TorchTrainer(
        function,
        train_loop_config={"folder": folder, **config},
        scaling_config=ray.train.ScalingConfig(num_workers=2),
        run_config=ray.train.RunConfig(storage_path=str(folder / "results")),
    ).fit()


def test_two_ranks_lose_a_raylet_and_gain_another(cluster, photos, tmp_path):
    seen = {}

    def both_have_had(epoch):
        wait_until(lambda: len(list(tmp_path.glob(f"rank ? has had epoch {epoch}"))) == 2)

    def disturb():
        both_have_had(2)
        seen["before"] = samples_by_node(nodes)
        lose_a_machine(cluster)
        (tmp_path / "hold after 2").unlink()
        both_have_had(5)
        wait_until(lambda: len(nodes.addresses()) == 2)
        add_machine(cluster)
        nodes.wait(3)
        # Each rank has found the new node once it has sent it its graph.
        wait_until(lambda: all(node.get("graphs") == 2 for node in nodes.status()["nodes"]))
        (tmp_path / "hold after 5").unlink()

    with headrace.ray.nodes(3, data_root=photos, num_cpus=2, **PREP) as nodes:
        nodes.wait(3)
        assert [node["threads"] for node in nodes.status()["nodes"]] == [2, 2, 2]
        for epoch in (2, 5):
            (tmp_path / f"hold after {epoch}").touch()
        with ThreadPoolExecutor() as aside:  # Only the main thread can add a raylet.
            training = aside.submit(fit, train, tmp_path, photos=photos, nodes=nodes)
            disturb()
            training.result()
        after = samples_by_node(nodes)
    assert len(after) == len(seen["before"]) == 3 and len(after.keys() - seen["before"]) == 1
    assert all(after.values()) and all(seen["before"].values())
    for rank in range(2):
        local = digest_of(Loader(recipe(photos, shard=(rank, 2))), EPOCHS)
        assert (tmp_path / f"digest {rank}").read_text() == local


def start_nodes_and_train(config):
    rank, folder = ray.train.get_context().get_world_rank(), config["folder"]
    nodes = headrace.ray.nodes(1, data_root=config["photos"], **PREP)
    addresses = nodes.addresses()
    torch.distributed.barrier()
    if rank == 1:  # It reads after the other has closed, and never closes.
        wait_until((folder / "rank 0").exists)
    digest = digest_of(Loader(recipe(config["photos"], nodes=nodes)))
    if rank == 0:
        nodes.close()
    (folder / f"rank {rank}").write_text(" ".join([digest, *addresses]))


def test_ranks_that_start_nodes_share_them_until_the_training_ends(cluster, photos, tmp_path):
    fit(start_nodes_and_train, tmp_path, photos=photos)
    first, second = ((tmp_path / f"rank {rank}").read_text().split() for rank in range(2))
    assert first[1:] == second[1:] and len(first) == 2
    assert second[0] == digest_of(Loader(recipe(photos, shard=(1, 2))))


def test_without_a_count_each_machine_gets_a_node_that_is_restarted(cluster, photos):
    with headrace.ray.nodes(data_root=photos, **PREP) as nodes:
        nodes.wait(3)
        loader = Loader(recipe(photos, nodes=nodes))
        found = [digest_of(loader)]
        old = set(nodes.addresses())
        for process in node_processes():
            os.kill(process, signal.SIGKILL)
        found.append(digest_of(loader))
        machine = add_machine(cluster)
        wait_until(lambda: len(set(nodes.addresses()) - old) == 4)
        cluster.remove_node(machine)
        wait_until(lambda: len(nodes.addresses()) == 3)
    local = Loader(recipe(photos))
    assert found == [digest_of(local), digest_of(local)]
    with pytest.raises(hr.Error, match="were closed"):
        nodes.addresses()


def test_a_data_loader_runs_its_python_on_the_nodes(cluster, tmp_path):
    def batches(**options):
        torch.manual_seed(1)
        loader = DataLoader(Drawing(12), 4, shuffle=True, **options)
        return [part.tolist() for batch in loader for part in batch]

    with headrace.ray.nodes(1, data_root=tmp_path, python_modules="plain_datasets") as nodes:
        assert batches(nodes=nodes) == batches()
        with pytest.raises(hr.GraphError, match="bring their own key"):
            batches(nodes=nodes, key_file="key")


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "ray.shutdown(); time.sleep(1); nodes.close(); assert not ray.is_initialized()",
        "os.kill(os.getpid(), 9)",
    ],
)
def test_the_nodes_end_with_the_job(cluster, photos, ending):
    program = f"""
        import os, time, ray, headrace as hr, headrace.ray
        ray.init({cluster.address!r})
        nodes = headrace.ray.nodes(2, data_root={str(photos)!r})
        batches = list(hr.load({str(TRAIN)!r}, {{"data": {str(photos)!r}}}, nodes=nodes))
        print(len(batches), flush=True)
        {ending}
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True)
    assert done.returncode == (-9 if "kill" in ending else 0), done.stderr
    assert done.stdout.split()[-1] == b"1" and b"Traceback" not in done.stderr


def test_what_cannot_start_is_named(cluster, tmp_path):
    with pytest.raises(hr.Error, match=r"did not start.*absent"):
        headrace.ray.nodes(1, data_root=tmp_path / "absent")
    with pytest.raises(hr.Error, match=r"did not start.*--mistyped"):
        headrace.ray.nodes(1, data_root=tmp_path, flags=["--mistyped"])
    with pytest.raises(hr.MachineError, match="0 of 1 nodes; each needs 64 CPU"):
        headrace.ray.nodes(1, data_root=tmp_path, num_cpus=64, timeout=1)
    with pytest.raises(hr.Error, match="cannot make a node's actor"):
        absent = {"working_dir": "file:///absent.zip"}
        headrace.ray.nodes(1, data_root=tmp_path, runtime_env=absent, timeout=60)
    with pytest.raises(hr.GraphError, match="needs a count"):
        headrace.ray.nodes(data_root=tmp_path, label_selector={"zone": "a"})
    with pytest.raises(hr.GraphError, match="count must be"):
        headrace.ray.nodes(0, data_root=tmp_path)
    with pytest.raises(ValueError, match="num_cpu"):
        headrace.ray.nodes(1, data_root=tmp_path, num_cpu=2)


def test_a_node_keeps_to_the_memory_that_it_has_asked_for(cluster, tmp_path):
    with headrace.ray.nodes(1, data_root=tmp_path, memory=256 << 20):
        (process,) = node_processes()
        assert "--memory-budget-mib=64" in Path(f"/proc/{process}/cmdline").read_text()


def test_nodes_without_room_are_a_demand_for_the_autoscaler(cluster, tmp_path):
    def demands():
        return subprocess.run(
            [Path(sys.executable).with_name("ray"), "status", "--address", cluster.address],
            capture_output=True,
            text=True,
        ).stdout

    with headrace.ray.nodes(5, data_root=tmp_path, **PREP) as nodes:
        nodes.wait(3)
        wait_until(lambda: "2+ pending tasks/actors" in demands())
