"""Runs the recipe on three nodes and kills one every minute. Fails if anything drifts."""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from local_nodes import LocalNodes, resident_mb
from measure import RECIPE, execute

LOOKS_PER_KILL = 6
ALLOWED_GROWTH = 1.1
ENDLESS = "--epochs=1000000000"

Usage = tuple[float, float]  # Resident MB, and open descriptors.


def paced_recipe(folder: Path) -> Path:
    """With a delay on the nodes, so that each holds steps at any moment without using a core."""
    text = RECIPE.read_text().replace("data: null", "data: null, ms: 0")
    text = text.replace("inputs: [files.data]", "inputs: [paced]")
    text = text.replace("ops:\n", "ops:\n  paced: {op: delay, inputs: [files.data], ms: ${ms}}\n")
    (folder / "paced.yaml").write_text(text)
    return folder / "paced.yaml"


def usage_of(process: subprocess.Popen[str]) -> Usage:
    return resident_mb(process), len(list(Path(f"/proc/{process.pid}/fd").iterdir()))


def is_flat(name: str, history: list[Usage]) -> bool:
    """Compares the last quarter with the second, since caches fill during the first."""
    size = len(history) // 4
    quarters = [history[start * size : (start + 1) * size] for start in range(4)]
    memory, files = ([statistics.median(u[i] for u in q) for q in quarters] for i in range(2))
    print(f"{name}, by quarter: {[round(mb) for mb in memory]} MB, {files} descriptors")
    return memory[3] <= ALLOWED_GROWTH * memory[1] and files[3] <= files[1]


def soak(args: argparse.Namespace, pool: LocalNodes, recipe: list[object]) -> bool:
    # The first node is spared, so that a leak in it would have the whole time to show.
    spared, *victims = (pool.add() for _ in range(3))
    job = pool.start_job(*recipe, f"--set=ms={args.delay_ms}")
    watched = {"Client": job, "Spared node": spared.process}
    history: dict[str, list[Usage]] = {name: [] for name in watched}
    for kill in range(args.kills):
        for _ in range(LOOKS_PER_KILL):
            time.sleep(args.interval / LOOKS_PER_KILL)
            if job.poll() is not None:
                sys.exit(f"the job ended early: {job.communicate()[1]}")
            for name, process in watched.items():
                history[name].append(usage_of(process))
        victim = victims.pop(0)
        victim.kill()
        victims.append(pool.add(listen=victim.address))
        print(f"kill {kill + 1}: client at {history['Client'][-1][0]:.0f} MB", flush=True)
    time.sleep(args.interval / LOOKS_PER_KILL)
    job.send_signal(signal.SIGINT)
    found = json.loads(job.communicate()[0])
    print(f"{found['samples']} samples in {found['seconds']:.0f} s, digest {found['digest']}")
    line, _ = execute(pool.headrace, "run", "--json", *recipe, f"--steps={found['steps']}")
    expected = json.loads(line)["digest"]
    print(f"In one process: digest {expected}")
    flat = [is_flat(name, usages) for name, usages in history.items()]
    return all(flat) and found["digest"] == expected


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev soak", description=__doc__)
    parser.add_argument("photos", type=Path, help="class folders of JPEGs")
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--kills", type=int, default=60)
    parser.add_argument("--interval", type=float, default=60, help="seconds between kills")
    parser.add_argument("--delay-ms", type=float, default=50, help="per sample; 0 is full speed")
    args = parser.parse_args()
    photos = args.photos.resolve()
    with tempfile.TemporaryDirectory() as folder, LocalNodes(args.bin / "headrace", photos) as pool:
        recipe = [paced_recipe(Path(folder)), f"--set=data={photos}", "--digest", ENDLESS]
        passed = soak(args, pool, recipe)
    print("Passed." if passed else "Failed.")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
