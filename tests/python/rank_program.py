"""One of the two ranks of ranks_test.py. usage: rank_program.py STORE RANK"""

import itertools
import json
import sys
import warnings
from pathlib import Path

import torch
from torch import distributed

import headrace as hr
from headrace import fn
from headrace.torch import Loader, _ranks

store, rank = Path(sys.argv[1]), int(sys.argv[2])
found = {}


@hr.pipeline(batch_size=4, threads=1)
def numbers():
    return fn.readers.range(count=41, random_shuffle=True)


def loader_of(seed, **options):
    return Loader(numbers(seed=seed), **options)


def ids(loader):
    return [sample for step in loader for sample in step.tolist()]


def small(define, **options):
    return Loader(hr.pipeline(define, batch_size=4, threads=1)(**options))


_ranks.RANK_ZERO_WAIT_SECONDS = 200  # The machine may be busy.
early = loader_of(12 + rank)
before = len(early)
distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
found["early length"] = [before, len(early)]
found["early"] = ids(early)

found["seeds"] = ids(loader_of(12 + rank))
found["explicit shard"] = ids(loader_of(12 + rank, shard=(rank, 2)))
found["debug"] = ids(loader_of(12 + rank, debug=True))
found["reader seeds"] = ids(
    small(lambda: fn.readers.range(count=41, random_shuffle=True, seed=12 + rank))
)
found["draws"] = ids(
    small(lambda: (fn.readers.range(count=8, preserve=True), fn.random.uniform())[1], seed=rank)
)
table = store.with_name(f"rows{rank}.csv")
table.write_text("row\n" + "".join(f"{row}\n" for row in range(40)))
keywords = {"columns": ["row"], "types": ["int"], "samples_per_epoch": 20, "random_shuffle": True}
weighted = small(lambda: fn.readers.manifest(paths=[table], **keywords), seed=rank)
found["weighted"] = torch.cat(list(weighted)).flatten().tolist()

if rank == 0:
    ids(loader_of(99))
found["after an extra loader"] = ids(loader_of(5))

peeked = loader_of(12)
found["after peeks"] = []
for _ in range(2):
    if rank == 0:
        next(iter(peeked))
    found["after peeks"] += ids(peeked)

saving = loader_of(12 + rank)
list(itertools.islice(saving, 2))
states = [None, None]
found["state"] = saving.state_dict()
distributed.all_gather_object(states, found["state"])
for saver, state in enumerate(states):
    resumed = loader_of(12 + rank)
    resumed.load_state_dict(state)
    found[f"resumed from {saver}"] = ids(resumed)
unshared = numbers(seed=12 + rank, shard=(rank, 2))
list(itertools.islice(unshared, 2))
resumed = loader_of(12 + rank)
resumed.load_state_dict(unshared.state_dict())
found["resumed from its own order"] = ids(resumed)
try:
    loader_of(30 + rank).load_state_dict(states[0])
except hr.CheckpointError as error:
    found["refusal"] = str(error)

steps, samples = 0, []
for step in small(lambda: fn.external_source(lambda index: range(10)[index])):
    distributed.all_reduce(torch.zeros(1))
    steps, samples = steps + 1, samples + step.tolist()
found["stream"] = [steps, samples]

_ranks.RANK_ZERO_WAIT_SECONDS = 0.1
with warnings.catch_warnings(record=True) as warned:
    warnings.simplefilter("always", RuntimeWarning)
    if rank == 1:
        found["alone"] = ids(loader_of(7))
        found["warning"] = " ".join(str(warning.message) for warning in warned)
    for turn in (1, 0):
        if rank == turn:
            found["late"] = ids(loader_of(20 + rank))
        distributed.barrier()
store.with_name(f"found{rank}.json").write_text(json.dumps(found))
