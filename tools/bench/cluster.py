"""The parts of the benchmark that use node processes on loopback."""

import sys
import time
from pathlib import Path

from local_nodes import LocalNodes, resident_mb
from measure import ISOLATED, RECIPE, Bench, Contender, Measurement, compare, execute
from peers import BATCH_SIZE

WAITING = """batch_size: 8
ops:
  ids: {op: readers.range, count: 1000000}
  slow: {op: delay, inputs: [ids], ms: 10}
outputs: {id: slow}"""
STALL = "  stall: {op: delay, inputs: [files.label], ms: 10000, place: local, preserve: true}\n"


def on_nodes(bench: Bench, count: int, pipeline: Path, steps: int, *flags: str) -> Contender:
    """The peak is that of all processes together."""

    def measure() -> Measurement:
        with LocalNodes(bench.args.bin / "headrace", bench.args.photos) as pool:
            nodes = [pool.add() for _ in range(count)]
            result = bench.headrace(pipeline, steps, *flags, *pool.flags)()
            result.peak_mb += sum(resident_mb(node.process, "VmHWM") for node in nodes)
            return result

    return measure


def tf_service(bench: Bench) -> Measurement:
    """It listens on every interface, so it gets a network of its own."""
    args = bench.args
    peer = [args.tf, Path(__file__).with_name("peers.py"), "tf-service", args.photos]
    line, peak = execute(*ISOLATED, *peer, args.threads, args.steps)
    return Measurement(float(line) * BATCH_SIZE, peak)


def nodes(bench: Bench) -> None:
    args = bench.args
    data = f"--set=data={args.photos}"
    contenders = {
        "Headrace on nodes": on_nodes(bench, args.threads, RECIPE, args.steps, data),
        "Headrace in one process": bench.headrace(RECIPE, args.steps, data),
    }
    if args.tf:
        contenders["tf.data service"] = lambda: tf_service(bench)
    compare(f"Recipe, {args.threads} 1-thread nodes", "samples/s", contenders, args.rounds)


def scaling(bench: Bench) -> None:
    pipeline = bench.scratch / "waiting.yaml"
    pipeline.write_text(WAITING)
    contenders = {f"{n} nodes": on_nodes(bench, n, pipeline, 60 * n) for n in (32, 8, 1)}
    compare("Waiting 10 ms per sample", "samples/s", contenders, bench.args.rounds)


def stall(bench: Bench) -> None:
    pipeline = bench.scratch / "stalled.yaml"
    pipeline.write_text(RECIPE.read_text().replace("outputs:", STALL + "outputs:"))
    print("\nResident MB with a stalled consumer: the consumer, then its nodes")
    with LocalNodes(bench.args.bin / "headrace", bench.args.photos) as pool:
        processes = [pool.add().process, pool.add().process]
        job = pool.start_job(pipeline, f"--set=data={bench.args.photos}", "--epochs=1000")
        start = time.monotonic()
        for seconds in (5, 15, 30):
            time.sleep(start + seconds - time.monotonic())
            if job.poll() is not None:
                sys.exit(job.communicate()[1])
            sizes = "".join(f"{resident_mb(process):>8.1f}" for process in [job, *processes])
            print(f"  after {seconds:>2} s{sizes}", flush=True)
