"""Computes one sample of a node as the graph is built, to learn what only data can tell."""

import contextlib
import itertools
from collections.abc import Generator
from typing import Any

from headrace import Batch, _core
from headrace._options import Options
from headrace._run import Run
from headrace.dali._graph import Call, calls_behind, nodes_in
from headrace.dali._running import (
    NoDataYet,
    Reading,
    checked,
    definition_of,
    sources_among,
    submitted,
    taken,
)
from headrace.dali._sources import feed_name, tensors_of
from headrace.dali.tensors import tensor_list

MOST_TRIES = 64  # To find a sample that takes a branch.


def _samples(values: list[Any], made: Call) -> Generator[list[Batch], None, None]:
    """Steps of one sample each, which no source loses."""
    sources = sources_among(calls_behind(values))
    if not all(source.value.fetch() for source in sources):
        raise NoDataYet
    options, definition = (
        Options(1, threads=1, num_workers=0),
        definition_of(values, [], made.branch),
    )
    if not sources:
        reading = Reading(definition, options)
        try:
            yield from iter(reading.next, None)
        finally:
            reading.close()
        return
    run = Run.of_graph(
        definition.graph(), definition.notes, options.for_core(), options, _core.FedRun
    )
    try:
        for slot in range(min(len(source.value.waiting[0][0]) for source in sources)):
            feeds = {
                f"{feed_name(source)}.{output}": tensors_of([samples[slot]])
                for source in sources
                for output, samples in enumerate(source.value.waiting[0])
            }
            yield checked(run, taken(run, submitted(run, slot, [0], feeds)))
    finally:
        run.close()


def first_samples(made: Call, argument: str | None = None) -> list[Any]:
    """Of a call's inputs, or of one argument. It looks for a sample that reaches the call."""
    given = made.inputs if argument is None else [made.keywords[argument]]
    values = [value[0] if isinstance(value, list) and nodes_in(value) else value for value in given]
    if not values or argument in made.seen:
        return made.seen.get(argument, [])
    sides = list(made.branch or ())
    with contextlib.closing(
        _samples([*values, *(side.predicate for side in sides)], made)
    ) as steps:
        for step in itertools.islice(steps, MOST_TRIES):
            arrays = [tensor_list(batch).at(0).copy() for batch in step]
            made.seen[argument] = arrays[: len(values)]
            if [*map(bool, arrays[len(values) :])] == [side.is_true for side in sides]:
                break
    return made.seen.get(argument, [])
