"""The parts of the benchmark for Parquet and tokens. As a script, it is the part with latency."""

import os
import pickle
import struct
import subprocess
import sys

import numpy as np
from local import distinct_copies
from local_s3 import LocalS3
from measure import HERE, ISOLATED, RECIPE, Bench, Contender, Measurement, compare, execute

import storage

PARQUET = RECIPE.with_name("parquet.yaml")
LAYOUTS = ("old", "new")
DOCUMENTS = 300_000
TOKEN_STEPS = 8000


def peer(bench: Bench, task: str, data: object, steps: int, batch_size: int) -> Contender:
    def measure() -> Measurement:
        job = [task, data, bench.args.threads, steps]
        line, peak = execute(bench.args.torch, HERE / "table_peers.py", *job)
        return Measurement(float(line) * batch_size, peak)

    return measure


def parquet(bench: Bench) -> None:
    if not bench.args.torch:
        return
    args, photos = bench.args, distinct_copies(bench)
    os.environ.update(HF_HUB_OFFLINE="1", HF_HOME=str(bench.scratch / "hf"))
    os.environ["HEADRACE_CACHE_DIR"] = str(bench.scratch / "cache")
    execute(args.torch, HERE / "table_peers.py", "write", photos, 0, 0)
    os.sync()
    for layout in LAYOUTS:
        data = f"--set=data={bench.scratch / layout}"
        execute(args.bin / "headrace", "index", PARQUET, data)
        contenders = {
            "Headrace, Parquet": bench.headrace(PARQUET, args.steps, data),
            "Headrace, files": bench.headrace(RECIPE, args.steps, f"--set=data={photos}"),
            "datasets, streaming": peer(bench, "streaming", bench.scratch / layout, args.steps, 64),
        }
        compare(f"Parquet, {layout} layout", "samples/s", contenders, args.rounds)
    if args.weed:
        subprocess.run([*ISOLATED, sys.executable, __file__], input=pickle.dumps(bench), check=True)


def counting_bytes(contender: Contender, counts: list[int]) -> Contender:
    """Adds what the server sends during each measurement, by the firewall's last rule."""

    def measure() -> Measurement:
        subprocess.run(["/usr/sbin/iptables", "-Z"], check=True)
        result = contender()
        rules = subprocess.check_output(["/usr/sbin/iptables", "-nvxL", "OUTPUT"], text=True)
        counts.append(int(rules.splitlines()[-1].split()[1]))
        return result

    return measure


def with_latency(bench: Bench) -> None:
    """Both read the same HTTP addresses."""
    args, cores = bench.args, os.sched_getaffinity(0)
    used = sum(file.stat().st_size for file in distinct_copies(bench).iterdir())
    del os.environ["HF_HUB_OFFLINE"]  # It would refuse any address, and this network has no others.
    os.sched_setaffinity(0, {max(cores)})
    with LocalS3(args.weed, bench.scratch / "parquet-store") as server:
        port = server.ports["filer.port"]
        # Until the server has a volume, it holds back a small file but refuses a large one.
        server.upload(RECIPE.parent, "bench/first")
        for layout in LAYOUTS:
            server.upload(bench.scratch / layout, f"bench/{layout}")
        storage.delay_requests(port)
        subprocess.run(
            ["/usr/sbin/iptables", *f"-A OUTPUT -p tcp --sport {port}".split()], check=True
        )
        os.sched_setaffinity(0, cores)
        os.environ.update(server.environment())
        for layout in LAYOUTS:
            folder = f"http://127.0.0.1:{port}/buckets/bench/{layout}"
            data = f"--set=data={folder}/{{0..3}}.parquet"
            execute(args.bin / "headrace", "index", PARQUET, data)
            contenders = {
                "Headrace, Parquet": bench.headrace(PARQUET, args.steps, data),
                "datasets, streaming": peer(bench, "streaming", folder, args.steps - 1, 64),
            }
            sent: dict[str, list[int]] = {name: [] for name in contenders}
            counted = {name: counting_bytes(contenders[name], sent[name]) for name in contenders}
            compare(f"{layout.title()} layout, 20 ms away", "samples/s", counted, args.rounds)
            for name, counts in sent.items():
                print(
                    f"{name} fetched {np.median(counts) / used:.2f} bytes for each byte of an image"
                )


def tokens(bench: Bench) -> None:
    if not bench.args.torch:
        return
    random, prefix = np.random.default_rng(1), bench.scratch / "corpus"
    lengths = random.lognormal(6.1, 1, DOCUMENTS).astype("int32") + 1
    offsets = 2 * (np.cumsum(lengths, dtype="int64") - lengths)
    head = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, DOCUMENTS, DOCUMENTS + 1)
    arrays = [array.tobytes() for array in (lengths, offsets, np.arange(DOCUMENTS + 1))]
    prefix.with_suffix(".idx").write_bytes(b"".join([head, *arrays]))
    random.integers(0, 50_000, lengths.sum(), "uint16").tofile(prefix.with_suffix(".bin"))
    os.sync()
    os.environ["HEADRACE_CACHE_DIR"] = str(bench.scratch / "cache")
    own = {
        "Headrace": bench.headrace(
            RECIPE.with_name("tokens.yaml"), TOKEN_STEPS, f"--set=data={prefix}"
        ),
        "Headrace, Loader": peer(bench, "loader", prefix, TOKEN_STEPS, 8),
    }
    for name, contender in own.items():
        contenders = {
            name: contender,
            "NumPy under DataLoader": peer(bench, "mapped", prefix, TOKEN_STEPS, 8),
        }
        compare("Tokens", "sequences/s", contenders, bench.args.rounds)


if __name__ == "__main__":
    with_latency(pickle.load(sys.stdin.buffer))
