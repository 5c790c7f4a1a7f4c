"""Times Headrace and its peers in alternation, and prints the ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from peers import BATCH_SIZE, CHAIN_LENGTH

HERE = Path(__file__).parent
RECIPE = HERE.parents[1] / "examples" / "train.yaml"
CHAIN_STEPS = 1000
LIST_LENGTH = 10_000_000


@dataclass
class Measurement:
    rate: float
    peak_mb: float


Contender = Callable[[], Measurement]


def execute(*command: object) -> tuple[str, float]:
    """Returns a command's last line of output and its peak resident memory in MB."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(words)}")
    return output.splitlines()[-1], usage.ru_maxrss * 1024 / 1e6


def compare(title: str, unit: str, contenders: dict[str, Contender], rounds: int) -> None:
    """The first contender is Headrace. Ratios are taken within each round."""
    results = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    own = next(iter(contenders))
    print(f"\n{title:<28}{unit:>12}{'peak MB':>10}   Headrace's rate over it (range)")
    for name in contenders:
        rate = statistics.median(result[name].rate for result in results)
        peak = max(result[name].peak_mb for result in results)
        ratios = [result[own].rate / result[name].rate for result in results]
        ratio = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"{name:<28}{rate:>12.0f}{peak:>10.0f}   {'' if name == own else ratio}", flush=True)


class Bench:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args = args
        self.scratch = scratch

    def run(self, pipeline: Path, steps: int, *flags: str) -> tuple[dict[str, float], float]:
        limits = ["--steps", steps, "--epochs", steps + 1, "--threads", self.args.threads]
        line, peak = execute(self.args.bin / "headrace", "run", pipeline, "--json", *limits, *flags)
        return json.loads(line), peak

    def headrace(self, pipeline: Path, steps: int, *flags: str) -> Contender:
        def measure() -> Measurement:
            summary, peak = self.run(pipeline, steps, *flags)
            return Measurement(summary["samples"] / summary["seconds"], peak)

        return measure

    def peer(self, python: Path, loader: str, steps: int, batch_size: int) -> Contender:
        def measure() -> Measurement:
            line, peak = execute(
                python, HERE / "peers.py", loader, self.args.photos, self.args.threads, steps
            )
            return Measurement(float(line) * batch_size, peak)

        return measure

    def floor(self) -> Measurement:
        program = self.args.bin / "headrace-decode-floor"
        line, peak = execute(
            program, self.args.photos, self.args.threads, self.args.steps * BATCH_SIZE
        )
        return Measurement(float(line), peak)

    def recipe(self) -> None:
        steps, data = self.args.steps, f"--set=data={self.args.photos}"
        contenders = {"Headrace": self.headrace(RECIPE, steps, data)}
        if self.args.dali:
            contenders["DALI, CPU"] = self.peer(self.args.dali, "dali", steps, BATCH_SIZE)
        if self.args.torch:
            contenders["PyTorch DataLoader"] = self.peer(
                self.args.torch, "torch", steps, BATCH_SIZE
            )
        contenders["Headrace --no-optimize"] = self.headrace(RECIPE, steps, data, "--no-optimize")
        contenders["Region decode alone"] = self.floor
        compare(f"Recipe, {self.args.threads} threads", "samples/s", contenders, self.args.rounds)

    def chain(self) -> None:
        lines = ["ops:", "  c0: {op: random.uniform}"]
        lines += [f"  c{n + 1}: {{op: copy, inputs: [c{n}]}}" for n in range(CHAIN_LENGTH)]
        pipeline = self.scratch / "chain.yaml"
        pipeline.write_text("\n".join([*lines, f"outputs: {{value: c{CHAIN_LENGTH}}}"]))
        contenders = {"Headrace": self.headrace(pipeline, CHAIN_STEPS, "--no-optimize")}
        if self.args.dali:
            contenders["DALI, CPU"] = self.peer(self.args.dali, "dali-chain", CHAIN_STEPS, 1)
        compare(f"{CHAIN_LENGTH} copies, batch size 1", "steps/s", contenders, self.args.rounds)

    def memory(self) -> None:
        print("\nPeak memory of the recipe")
        for steps in (20, 200, 600):
            summary, peak = self.run(RECIPE, steps, f"--set=data={self.args.photos}")
            print(f"  {summary['samples']:>6} samples  {peak:.0f} MB", flush=True)

    def long_list(self) -> None:
        listing = self.scratch / "list.txt"
        (self.scratch / "n01440764_10026.JPEG").write_bytes(b"x")
        for label in range(1000):
            (self.scratch / f"n{label:08}").symlink_to(".")
        with listing.open("w") as file:
            file.writelines(
                f"n{n % 1000:08}/n01440764_10026.JPEG {n % 1000}\n" for n in range(LIST_LENGTH)
            )
        pipeline = self.scratch / "list.yaml"
        reader = {"op": "readers.file", "file_list": str(listing), "random_shuffle": True}
        pipeline.write_text(
            json.dumps(
                {
                    "batch_size": BATCH_SIZE,
                    "ops": {"files": reader},
                    "outputs": {"data": "files.data"},
                }
            )
        )
        summary, peak = self.run(pipeline, 1)
        print(f"\nA list of {LIST_LENGTH:,} files ({listing.stat().st_size / 1e6:.0f} MB)")
        print(f"  first batch after {summary['seconds']:.1f} s, peak {peak:.0f} MB")


PARTS = {
    "recipe": Bench.recipe,
    "chain": Bench.chain,
    "memory": Bench.memory,
    "list": Bench.long_list,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("photos", type=Path, help="class folders of JPEGs")
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--dali", type=Path, metavar="PYTHON", help="a Python that has DALI")
    parser.add_argument("--torch", type=Path, metavar="PYTHON", help="one that has torchvision")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100, help="of the recipe, per measurement")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=PARTS, action="append")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in args.only or PARTS:
            PARTS[part](Bench(args, Path(scratch)))


if __name__ == "__main__":
    main()
