"""The part of the benchmark for other recipes."""

from functools import partial

import synthetic
from measure import HERE, RECIPE, Bench, Measurement, compare, execute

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
