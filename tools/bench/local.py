"""The parts of the benchmark that run in one process."""

import json

from measure import RECIPE, Bench, Measurement, compare, execute
from peers import BATCH_SIZE, CHAIN_LENGTH

CHAIN_STEPS = 1000
LIST_LENGTH = 10_000_000


def floor(bench: Bench) -> Measurement:
    program = bench.args.bin / "headrace-decode-floor"
    line, peak = execute(
        program, bench.args.photos, bench.args.threads, bench.args.steps * BATCH_SIZE
    )
    return Measurement(float(line), peak)


def recipe(bench: Bench) -> None:
    steps, data = bench.args.steps, f"--set=data={bench.args.photos}"
    contenders = {"Headrace": bench.headrace(RECIPE, steps, data)}
    if bench.args.dali:
        contenders["DALI, CPU"] = bench.peer(bench.args.dali, "dali", steps, BATCH_SIZE)
    if bench.args.torch:
        contenders["PyTorch DataLoader"] = bench.peer(bench.args.torch, "torch", steps, BATCH_SIZE)
    contenders["Headrace --no-optimize"] = bench.headrace(RECIPE, steps, data, "--no-optimize")
    contenders["Region decode alone"] = lambda: floor(bench)
    compare(f"Recipe, {bench.args.threads} threads", "samples/s", contenders, bench.args.rounds)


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


def chain(bench: Bench) -> None:
    lines = ["ops:", "  c0: {op: random.uniform}"]
    lines += [f"  c{n + 1}: {{op: copy, inputs: [c{n}]}}" for n in range(CHAIN_LENGTH)]
    pipeline = bench.scratch / "chain.yaml"
    pipeline.write_text("\n".join([*lines, f"outputs: {{value: c{CHAIN_LENGTH}}}"]))
    contenders = {"Headrace": bench.headrace(pipeline, CHAIN_STEPS, "--no-optimize")}
    if bench.args.dali:
        contenders["DALI, CPU"] = bench.peer(bench.args.dali, "dali-chain", CHAIN_STEPS, 1)
    compare(f"{CHAIN_LENGTH} copies, batch size 1", "steps/s", contenders, bench.args.rounds)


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
