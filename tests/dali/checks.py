"""Runs the calls in `cases/`. The same code runs on DALI and on `headrace.dali`.

A case takes the operator and a `Kit`, and returns its outputs. `make_outputs.py` stores what DALI
gives, `dali_operators_test.py` compares with that, and `table.py` makes the table in the docs.
"""

import dataclasses
import functools
import importlib

import numpy as np

BATCH, DRAWS = 2, 2000


class Kit:
    """The library, the folder of files, and inputs. The samples of an input differ in size."""

    def __init__(self, dali, folder, size):
        self.fn, self.types, self.tfrecord = dali.fn, dali.types, dali.tfrecord
        self.folder, self.size, self.newaxis = folder, size, dali.newaxis
        self.FLOAT, self.INT32 = dali.types.FLOAT, dali.types.INT32

    def path(self, name):
        return str(self.folder / name)

    def each(self, *samples, dtype=None, layout=None):
        """For draws, all samples are the first."""
        arrays = [np.array(sample, dtype, order="C") for sample in samples]
        batch = arrays * (BATCH // len(arrays)) if self.size == BATCH else arrays[:1] * self.size
        return self.fn.external_source(lambda: batch, layout=layout)

    def floats(self, *samples):
        return self.each(*samples, dtype="f4")

    def ints(self, *samples):
        return self.each(*samples, dtype="i4")

    def pixels(self, layout, *shapes, dtype="u1"):
        return self.each(*map(smooth, shapes), dtype=dtype, layout=layout)

    def file(self, *names):
        return self.each(*(np.fromfile(self.folder / name, "u1") for name in names))

    image = property(lambda k: k.pixels("HWC", (14, 19, 3), (17, 12, 3)))
    planes = property(lambda k: k.pixels("CHW", (3, 9, 11), (3, 12, 8), dtype="f4"))
    gray = property(lambda k: k.pixels("HWC", (32, 40, 1), (27, 33, 1)))
    clip = property(lambda k: k.pixels("FHWC", (3, 8, 9, 3), (4, 7, 10, 3)))
    volume = property(lambda k: k.pixels("DHWC", (6, 7, 8, 1), (7, 9, 6, 1)))
    scan = property(lambda k: k.pixels("CDHW", (2, 5, 6, 7), (2, 6, 8, 5), dtype="f4"))
    table = property(lambda k: k.floats(smooth((4, 5, 3)) / 50 - 2, smooth((3, 5, 3)) / 70))
    mask = property(lambda k: k.ints(OBJECTS, OBJECTS.T))
    sound = property(lambda k: k.floats(sound(1500), sound(1111)))
    spectrum = property(
        lambda k: k.each(smooth((33, 5)) / 9, smooth((33, 4)) + 0.5, dtype="f4", layout="ft")
    )
    boxes = property(lambda k: k.floats(BOXES, BOXES[1:]))
    labels = property(lambda k: k.ints([5, 6, 7], [8, 9]))
    points = property(lambda k: k.floats(BOXES.reshape(-1, 2), BOXES[:, 2:]))
    jpeg = property(lambda k: k.file("photos/a/0.jpg", "photos/b/1.jpg"))


def smooth(shape):
    """Bytes that vary in waves, with some noise."""
    places = np.indices(shape)
    wave = sum(np.sin(place * (0.9 - 0.17 * axis) + axis) for axis, place in enumerate(places))
    noise = np.random.RandomState(sum(shape)).randint(0, 30, shape)
    return (110 + 105 * wave / len(shape) + noise).astype("u1")


def sound(length):
    time = np.arange(length)
    return (np.sin(time / 5) * 0.4 + np.sin(time**2 / 9000) * 0.3) * (
        abs(time - length * 0.55) < 300
    )


BOXES = np.array([[0.1, 0.2, 0.5, 0.6], [0.4, 0.05, 0.95, 0.5], [0.3, 0.55, 0.45, 0.9]])
OBJECTS = np.zeros((8, 9), int)
OBJECTS[0:2, 1:4], OBJECTS[4:8, 0:2], OBJECTS[2:5, 4:6], OBJECTS[6, 7:9] = 1, 1, 2, 3
ANCHORS = [
    x + side * edge
    for x0 in (0.2, 0.45, 0.7)
    for y0 in (0.25, 0.7)
    for side in (0.12, 0.22)
    for x, edge in ((x0, -1), (y0, -1), (x0, 1), (y0, 1))
]
MATRIX = [0.9, 0.23, -1.3, -0.17, 1.1, 2.2]


@dataclasses.dataclass
class Check:
    cases: tuple
    within: float = 0  # The largest difference allowed.
    is_relative: bool = False  # `within` is a share of the largest value.
    outliers: float = 0  # The share of values that may differ by more, as at a tie or an edge.
    is_random: bool = False
    reference: str = ""  # What stands in for DALI, where that needs a GPU.
    note: str = ""


CHECKS = {}


def check(names, *cases, **terms):
    for name in names.split():
        CHECKS[name] = Check(cases, **terms)


def rounded(names, *cases, **terms):
    """For floats that differ by the order of their sums."""
    check(names, *cases, **{"within": 1e-5, "is_relative": True} | terms)


def drawn(names, *cases, **terms):
    check(names, *cases, is_random=True, **terms)


def operator_named(dali, name):
    if name == "math" or name.startswith("auto_aug"):
        return importlib.import_module(f"{dali.__name__}.{name}")
    return functools.reduce(getattr, name.split("."), dali.fn)


def outputs_of(dali, folder, name, case, operator=None):
    """For each output, its samples and its layout."""
    size = DRAWS if CHECKS[name].is_random else BATCH
    operator = operator or operator_named(dali, name)

    @dali.pipeline_def(
        enable_conditionals=name.startswith("auto_aug"), exec_async=False, exec_pipelined=False
    )
    def define():
        nodes = case(operator, Kit(dali, folder, size))
        return tuple(nodes) if isinstance(nodes, list) else nodes

    pipeline = define(
        batch_size=size, num_threads=2, device_id=None, seed=7, prefetch_queue_depth=1
    )
    return [
        ([np.array(batch.at(n)) for n in range(len(batch))], batch.layout().strip("*"))
        for batch in pipeline.run()
    ]


def quantiles(samples):
    """Of each sample's size and moments, and of a few of its elements."""

    def traits(sample):
        flat = sample.ravel().astype(float) if sample.size else np.zeros(1)
        picks = flat[np.linspace(0, flat.size - 1, 4).astype(int)]
        return [*sample.shape, flat.mean(), flat.std(), *picks]

    return np.sort([*map(traits, samples)], axis=0)[5::10].astype("f4")
