"""The parts of the benchmark that run in one process."""

import json
import os
import statistics
from pathlib import Path

import chart
from measure import HERE, RECIPE, Bench, Contender, Measurement, compare, execute, report
from peers import BATCH_SIZE, CHAIN_LENGTHS, find_jpegs

CHAIN_COPIES = 200_000
DROP_IN_FILES = 3000
LIST_LENGTH = 10_000_000
EPOCHS = ("Headrace, first epoch", "Headrace, second epoch", "Headrace, third epoch")
PEERS = {"dali": "DALI, CPU", "ffcv": "FFCV", "torch": "PyTorch DataLoader", "spdl": "SPDL"}


def floor(bench: Bench) -> Measurement:
    program = bench.args.bin / "headrace-decode-floor"
    line, peak = execute(
        program, bench.args.photos, bench.args.threads, bench.args.steps * BATCH_SIZE
    )
    return Measurement(float(line), peak)


def distinct_copies(bench: Bench) -> Path:
    """An epoch's worth of files. A number after each one's end gives it an index of its own."""
    folder = bench.scratch / "copies"
    if not folder.exists():
        folder.mkdir()
        photos = find_jpegs(bench.args.photos)
        for number in range(bench.args.steps * BATCH_SIZE):
            photo = Path(photos[number % len(photos)]).read_bytes()
            (folder / f"{number}.jpg").write_bytes(photo + str(number).encode())
        os.sync()
    return folder


def compare_epochs(
    title: str, bench: Bench, steps: int, flags: list[str], others: dict[str, Contender]
) -> list[dict[str, Measurement]]:
    """The first three epochs of one run of the recipe, each of `steps`, beside the others."""

    def one_round() -> dict[str, Measurement]:
        # A fourth begins, or the third would gain from prefetch what it does not pay back.
        summary, peak = bench.run(RECIPE, len(EPOCHS) * steps + 4, *flags)
        rates = (epoch["samples"] / epoch["seconds"] for epoch in summary["epochs"])
        own = {name: Measurement(rate, peak) for name, rate in zip(EPOCHS, rates, strict=False)}
        return own | {name: measure() for name, measure in others.items()}

    results = [one_round() for _ in range(bench.args.rounds)]
    for name in EPOCHS:
        report(title, "samples/s", results, name)
    return results


def recipe(bench: Bench) -> None:
    steps, photos = bench.args.steps, distinct_copies(bench)
    data = f"--set=data={photos}"
    others = {
        name: bench.peer(python, loader, steps, BATCH_SIZE, photos)
        for loader, name in PEERS.items()
        if (python := getattr(bench.args, loader))
    }
    charted = [*EPOCHS, *others]
    others["Headrace --no-optimize"] = bench.headrace(RECIPE, steps, data, "--no-optimize")
    others["Region decode alone"] = lambda: floor(bench)
    title = f"ImageNet training recipe on {bench.args.threads} threads"
    results = compare_epochs(f"Recipe, {bench.args.threads} threads", bench, steps, [data], others)
    if bench.args.chart:
        dali = PEERS["dali"]
        ratios = {
            name: statistics.median(result[name].rate / result[dali].rate for result in results)
            for name in charted
        }
        bench.args.chart.write_text(chart.draw(f"{title}: speed relative to DALI", ratios, EPOCHS))


def cold_storage(bench: Bench) -> None:
    steps, photos = bench.args.steps, distinct_copies(bench)

    def uncached(contender: Contender) -> Contender:
        def measure() -> Measurement:
            for path in photos.iterdir():
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            return contender()

        return measure

    first_epoch = bench.headrace(RECIPE, steps, f"--set=data={photos}")
    contenders = {"Headrace": uncached(first_epoch), "Headrace, page cache": first_epoch}
    if bench.args.dali:
        dali = bench.peer(bench.args.dali, "dali", steps, BATCH_SIZE, photos)
        contenders["DALI, CPU"] = uncached(dali)
    compare("First epoch, from disk", "samples/s", contenders, bench.args.rounds)


def loader(bench: Bench) -> None:
    if not bench.args.torch:
        return
    steps = bench.args.steps
    contenders = {
        "headrace.torch.Loader": bench.peer(bench.args.torch, "headrace", steps, BATCH_SIZE),
        "headrace run": bench.headrace(RECIPE, steps, f"--set=data={bench.args.photos}"),
        "PyTorch DataLoader": bench.peer(bench.args.torch, "torch", steps, BATCH_SIZE),
    }
    compare("Recipe from Python", "samples/s", contenders, bench.args.rounds)


def copies_in_classes(bench: Bench, count: int) -> Path:
    root, photos = bench.scratch / f"classes-{count}", find_jpegs(bench.args.photos)
    for number in range(count):
        path = root / str(number % 10) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(Path(photos[number % len(photos)]).read_bytes() + str(number).encode())
    os.sync()
    return root


def drop_in(bench: Bench) -> None:
    if not bench.args.torch:
        return
    root = copies_in_classes(bench, DROP_IN_FILES)

    def contenders(dataset: str, *flags: str) -> dict[str, Contender]:
        def measure(loader: str) -> Measurement:
            job = [loader, dataset, root, bench.args.threads, *flags]
            line, peak = execute(bench.args.torch, HERE / "drop_in.py", *job)
            rate, waited_ms = map(float, line.split())
            return Measurement(1000 / waited_ms if flags else rate, peak)

        return {
            "headrace.torch.DataLoader": lambda: measure("headrace"),
            "PyTorch DataLoader": lambda: measure("torch"),
        }

    for dataset in ("folder", "timm", "trivial", "python", "albumentations"):
        compare(f"First epoch: {dataset}", "samples/s", contenders(dataset), bench.args.rounds)
    busy = contenders("albumentations", "--busy")
    compare("Busy trainer", "steps/s waited", busy, bench.args.rounds)


def chain(bench: Bench) -> None:
    for length in CHAIN_LENGTHS:
        lines = ["ops:", "  c0: {op: random.uniform}"]
        lines += [f"  c{n + 1}: {{op: copy, inputs: [c{n}]}}" for n in range(length)]
        pipeline = bench.scratch / "chain.yaml"
        pipeline.write_text("\n".join([*lines, f"outputs: {{value: c{length}}}"]))
        steps = CHAIN_COPIES // length
        contenders = {"Headrace": bench.headrace(pipeline, steps, "--no-optimize")}
        if bench.args.dali:
            contenders["DALI, CPU"] = bench.peer(bench.args.dali, f"dali-chain-{length}", steps, 1)
        compare(f"{length} copies, batch size 1", "steps/s", contenders, bench.args.rounds)


def memory(bench: Bench) -> None:
    print("\nPeak memory of the recipe")
    for steps in (20, 200, 600):
        summary, peak = bench.run(RECIPE, steps, f"--set=data={bench.args.photos}")
        print(f"  {summary['samples']:>6} samples  {peak:.0f} MB", flush=True)


def long_list(bench: Bench) -> None:
    listing = bench.scratch / "list.txt"
    (bench.scratch / "n01440764_10026.JPEG").write_bytes(b"x")
    for label in range(1000):
        (bench.scratch / f"n{label:08}").symlink_to(".")
    with listing.open("w") as file:
        file.writelines(
            f"n{n % 1000:08}/n01440764_10026.JPEG {n % 1000}\n" for n in range(LIST_LENGTH)
        )
    pipeline = bench.scratch / "list.yaml"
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
    summary, peak = bench.run(pipeline, 1)
    print(f"\nA list of {LIST_LENGTH:,} files ({listing.stat().st_size / 1e6:.0f} MB)")
    print(f"  first batch after {summary['seconds']:.1f} s, peak {peak:.0f} MB")
