"""The parts of the benchmark for other recipes and other storage."""

import os
from functools import partial

import datasets
from local_s3 import LocalS3, delayed, replayed
from measure import HERE, RECIPE, Bench, Measurement, compare, execute, report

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
    datasets.annotate(bench.args.photos, data)
    datasets.speak(data, 128)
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


def storage(bench: Bench) -> None:
    if not bench.args.weed:
        return
    shards, from_shards = bench.scratch / "shards", bench.scratch / "shards.yaml"
    datasets.pack(bench.args.photos, shards, 64)
    from_shards.write_text(datasets.read_from_shards(RECIPE.read_text()))
    # A real server is on another machine. This one, and the delay, get one core at most.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    with (
        LocalS3(bench.args.weed, bench.scratch / "s3") as s3,
        delayed(s3.ports["s3.port"], 0.02) as live_port,
        replayed(s3.ports["s3.port"], 0.02) as replay_port,
    ):
        os.sched_setaffinity(0, cores)
        os.environ["HEADRACE_CACHE_DIR"] = str(bench.scratch / "cache")
        ports = {"S3, live": live_port, "S3, replayed": replay_port}
        for title, recipe, folder in (
            ("files", RECIPE, bench.args.photos),
            ("shards", from_shards, shards),
        ):
            remote = s3.upload(folder, f"bench/{title}")
            from_s3 = bench.headrace(recipe, bench.args.steps, f"--set=data={remote}")
            from_disk = bench.headrace(recipe, bench.args.steps, f"--set=data={folder}")
            results = []
            for _ in range(bench.args.rounds):
                results.append({"Local": from_disk()})
                for name, port in ports.items():
                    os.environ.update(s3.environment(port))
                    results[-1][name] = from_s3()
            for name in ports:
                pairs = [{key: result[key] for key in (name, "Local")} for result in results]
                report(f"From {title}, 20 ms away", "samples/s", pairs, name)
