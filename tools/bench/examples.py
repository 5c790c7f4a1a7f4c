"""The part of the benchmark for other recipes."""

import sys
from functools import partial
from pathlib import Path

import synthetic
from local import copies_in_classes
from measure import HERE, RECIPE, Bench, Contender, Measurement, compare, execute
from peers import BATCH_SIZE

BATCH_SIZES = {
    "randaugment-mixup": 64,
    "two-views": 64,
    "segmentation": 16,
    "detection": 32,
    "speech": 32,
}


def dali(bench: Bench, name: str) -> Measurement:
    args, size = bench.args, BATCH_SIZES[name]
    line, peak = execute(
        args.dali,
        HERE / "dali_examples.py",
        name,
        bench.scratch / "data",
        args.threads,
        args.steps,
        size,
    )
    return Measurement(float(line) * size, peak)


def recipes(bench: Bench) -> None:
    data = bench.scratch / "data"
    synthetic.annotate(bench.args.photos, data)
    synthetic.speak(data, 128)
    for name in BATCH_SIZES:
        root = data / "images" if name in ("randaugment-mixup", "two-views") else data
        contenders = {
            "Headrace": bench.headrace(
                RECIPE.with_stem(name), bench.args.steps, f"--set=data={root}"
            )
        }
        if bench.args.dali:
            contenders["DALI, CPU"] = partial(dali, bench, name)
        compare(name, "samples/s", contenders, bench.args.rounds)


def dali_programs(bench: Bench) -> None:
    args = bench.args

    def contenders(program: str, data: Path) -> dict[str, Contender]:
        def measure(python: object, library: str) -> Measurement:
            line, peak = execute(
                python, HERE / "dali_programs.py", library, program, data, args.threads, args.steps
            )
            return Measurement(float(line), peak)

        own: dict[str, Contender] = {"headrace.dali": partial(measure, sys.executable, "headrace")}
        return own | ({"DALI, CPU": partial(measure, args.dali, "nvidia")} if args.dali else {})

    # Each file is read once, so that no crop index helps.
    photos = copies_in_classes(bench, args.steps * BATCH_SIZE)
    recipe = {"train.yaml": bench.headrace(RECIPE, args.steps, f"--set=data={photos}")}
    compare("ResNet-50", "samples/s", contenders("resnet", photos) | recipe, args.rounds)
    synthetic.annotate(photos, bench.scratch / "coco")
    compare("SSD", "samples/s", contenders("ssd", bench.scratch / "coco"), args.rounds)
