"""Times builds of `headrace` against one another, such as a wheel's and the development build."""

import argparse
import json
import statistics
import subprocess
from typing import Any


def run(program: str, recipe: str, data: str, epochs: int, *flags: str) -> Any:
    words = [program, "run", recipe, f"--set=data={data}", f"--epochs={epochs}", "--json", *flags]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", help="a `headrace` program")
    parser.add_argument("contenders", nargs="+", help="others")
    parser.add_argument("--job", nargs=3, action="append", metavar=("RECIPE", "DATA", "EPOCHS"))
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    programs = [options.baseline, *options.contenders]
    for recipe, data, epochs in options.job or []:
        digests = {it: run(it, recipe, data, 1, "--digest")["digest"] for it in programs}
        rates: dict[str, list[float]] = {program: [] for program in programs}
        for turn in range(options.rounds):
            for program in programs[:: 1 if turn % 2 else -1]:
                summary = run(program, recipe, data, int(epochs))
                rates[program].append(summary["samples"] / summary["seconds"])
        for program in options.contenders:
            ratios = [a / b for a, b in zip(rates[program], rates[options.baseline], strict=True)]
            same = "the same" if digests[program] == digests[options.baseline] else "ANOTHER"
            print(
                f"{recipe}: {program} runs at {statistics.median(ratios):.2f}x "
                f"({min(ratios):.2f} to {max(ratios):.2f}), with {same} digest"
            )


if __name__ == "__main__":
    main()
