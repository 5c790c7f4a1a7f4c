"""Times contenders in alternation, and prints the ratios."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
RECIPE = HERE.parents[1] / "examples" / "train.yaml"
# Runs a command in a network of its own, with loopback only.
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@dataclass
class Measurement:
    rate: float
    peak_mb: float


Contender = Callable[[], Measurement]


def execute(*command: object) -> tuple[str, float]:
    """Returns a command's last line of output and its peak resident memory in MB."""
    words = [str(word) for word in command]
    # Through a small program, since a child's peak starts at the size of its parent.
    with tempfile.NamedTemporaryFile("r") as peak:
        timed = ["time", "--format=%M", f"--output={peak.name}", *words]
        done = subprocess.run(timed, stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"failed: {' '.join(words)}")
        return done.stdout.splitlines()[-1], int(peak.read()) * 1024 / 1e6


def report(title: str, unit: str, results: list[dict[str, Measurement]], own: str) -> None:
    """`results` has an entry per round. Ratios are taken within each."""
    print(f"\n{title:<28}{unit:>12}{'peak MB':>10}   The rate of {own} over it (range)")
    for name in results[0]:
        rate = statistics.median(result[name].rate for result in results)
        peak = max(result[name].peak_mb for result in results)
        ratios = [result[own].rate / result[name].rate for result in results]
        ratio = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:<28}{rate:>12.0f}{peak:>10.0f}   {'' if name == own else ratio}", flush=True)


def compare(title: str, unit: str, contenders: dict[str, Contender], rounds: int) -> None:
    """The first contender is Headrace."""
    results = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    report(title, unit, results, next(iter(contenders)))


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args = args
        self.scratch = scratch

    def run(self, pipeline: Path, steps: int, *flags: str) -> tuple[dict[str, Any], float]:
        limits = ["--steps", steps, "--epochs", steps + 1, "--threads", self.args.threads]
        line, peak = execute(self.args.bin / "headrace", "run", pipeline, "--json", *limits, *flags)
        return json.loads(line), peak

    def headrace(self, pipeline: Path, steps: int, *flags: str) -> Contender:
        def measure() -> Measurement:
            summary, peak = self.run(pipeline, steps, *flags)
            return Measurement(summary["samples"] / summary["seconds"], peak)

        return measure

    def peer(
        self, python: Path, loader: str, steps: int, batch_size: int, photos: Path | None = None
    ) -> Contender:
        def measure() -> Measurement:
            job = [photos or self.args.photos, self.args.threads, steps]
            line, peak = execute(python, HERE / "peers.py", loader, *job)
            return Measurement(float(line) * batch_size, peak)

        return measure
