"""Times Headrace and its peers in alternation, and prints the ratios."""

import argparse
import tempfile
from pathlib import Path

import cluster
import huge
import large
import local
import tables
import video
from measure import Bench

import examples
import storage

PARTS = {
    "recipe": local.recipe,
    "disk": local.cold_storage,
    "large-batches": large.batches,
    "large-photos": large.photos,
    "loader": local.loader,
    "drop-in": local.drop_in,
    "examples": examples.recipes,
    "dali-programs": examples.dali_programs,
    "storage": storage.s3,
    "parquet": tables.parquet,
    "tokens": tables.tokens,
    "huge": huge.first_batch,
    "video": video.clips,
    "robot": video.robot,
    "chain": local.chain,
    "memory": local.memory,
    "budget": large.budget,
    "list": local.long_list,
    "nodes": cluster.nodes,
    "scaling": cluster.scaling,
    "stall": cluster.stall,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("photos", type=Path, help="class folders of JPEGs")
    parser.add_argument("--bin", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--dali", type=Path, metavar="PYTHON", help="a Python that has DALI")
    parser.add_argument(
        "--torch", type=Path, metavar="PYTHON", help="one like build/trainers, with headrace"
    )
    parser.add_argument("--ffcv", type=Path, metavar="PYTHON", help="one that has FFCV")
    parser.add_argument("--spdl", type=Path, metavar="PYTHON", help="one that has SPDL")
    parser.add_argument("--tf", type=Path, metavar="PYTHON", help="one that has TensorFlow")
    parser.add_argument("--lerobot", type=Path, metavar="PYTHON", help="one that has LeRobot")
    parser.add_argument("--videos", type=Path, help="class folders of videos")
    parser.add_argument("--weed", type=Path, help="the program of SeaweedFS")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100, help="of the recipe, per measurement")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draws the recipe; needs DALI")
    parser.add_argument("--only", choices=PARTS, action="append")
    args = parser.parse_args()
    if args.chart and not args.dali:
        parser.error("--chart needs --dali")
    args.photos = args.photos.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        for part in args.only or PARTS:
            PARTS[part](Bench(args, Path(scratch)))


if __name__ == "__main__":
    main()
