"""The steps that transforms become. Each adds its operators to a graph.

They are plain values, so that two epochs can be seen to need the same graph. Each takes a scene and
gives another. A scene has an "image", and may have "boxes", a "mask" and "labels". Boxes are left,
top, right and bottom in pixels. In their place it may have a "trail", which tells Python how to
move them: for each move a Track, a count, and that many numbers.
"""

import dataclasses
import enum
import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

from headrace import Node, cond, fn, math
from headrace._definition import call

Scene = dict[str, Node]
Move = Callable[[Scene], Scene]
Result = TypeVar("Result")

PAD_MODES = ("constant", "edge", "reflect", "symmetric")


class Track(enum.IntEnum):
    resize = 0  # The height, the width, and whether a mask takes the pixel under an edge.
    flip = 1  # Across, and down.
    centre = 2  # The height and the width.
    window = 3  # The top, the left, the height and the width.
    pad = 4  # The top, the left, the bottom, the right, the mask's fill, and the mode.
    warp = 5  # The mask's fill, and the matrix.
    sanitize = 6  # The least side and the least area.


def moved(scene: Scene, moves: tuple[Move, ...]) -> Scene:
    for move in moves:
        scene = move(scene)
    return scene


def branch_on(tests: list[Node], branches: list[Callable[[], Result]]) -> Result:
    """Takes the branch of the first test that holds, or else the last one."""
    if not tests:
        return branches[0]()
    result: Result = cond(tests[0], branches[0], lambda: branch_on(tests[1:], branches[1:]))
    return result


def _run(op: str, inputs: list[Node], arguments: dict[str, Any]) -> Any:
    return call(op, inputs, list(arguments.items()))


def _sides(image: Node) -> Node:
    """Its height and width."""
    return fn.shapes(image)[:2]


def _as_box(place: Node) -> Node:
    """The box that lies all in one place, which is given as a row and a column."""
    return fn.cast(fn.stack(place[1], place[0], place[1], place[0]), dtype="float32")


def _seen_from(anchor: Node, boxes: Node, image: Node) -> Node:
    return math.clamp(boxes - _as_box(anchor), 0.0, _as_box(_sides(image)))


def _first_border(before: Node, after: Node, padding: list[int]) -> Node:
    """The rows above and the columns to the left. What `padding` does not explain is even."""
    left, top, right, bottom = padding
    return (_sides(after) - _sides(before) + fn.constant(idata=[top - bottom, left - right])) >> 1


def _tracked(scene: Scene, track: Track, *values: Any) -> Scene:
    if "trail" not in scene:
        return scene
    numbers = fn.cat(*(fn.reshape(fn.cast(value, dtype="float64"), shape=[-1]) for value in values))
    head = fn.cast(
        fn.cat(fn.constant(idata=[track], shape=[1], dtype="int64"), fn.shapes(numbers)),
        dtype="float64",
    )
    return scene | {"trail": fn.cat(scene["trail"], head, numbers)}


@dataclasses.dataclass(frozen=True)
class Draw:
    """An argument that an operator gives for each sample."""

    op: str
    arguments: dict[str, Any]

    def __call__(self, image: Node) -> Any:
        inputs = [] if self.op.startswith("random.") else [fn.shapes(image)]
        return _run(self.op, inputs, self.arguments)


@dataclasses.dataclass(frozen=True)
class Operation:
    """It changes the image alone."""

    op: str
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)

    def drawn(self, image: Node) -> dict[str, Any]:
        return {
            name: value(image) if isinstance(value, Draw) else value
            for name, value in self.arguments.items()
        }

    def __call__(self, scene: Scene) -> Scene:
        image = scene["image"]
        return scene | {"image": _run(self.op, [image], self.drawn(image))}


@dataclasses.dataclass(frozen=True)
class Geometry(Operation):
    """It moves pixels, and so the mask and the boxes too."""

    for_mask: dict[str, Any] = dataclasses.field(default_factory=dict)  # In place of the image's.

    def __call__(self, scene: Scene) -> Scene:
        before = scene["image"]
        arguments = self.drawn(before)
        changed = {"image": _run(self.op, [before], arguments)}
        if "mask" in scene:
            changed["mask"] = _run(self.op, [scene["mask"]], arguments | self.for_mask)
        if "boxes" in scene:
            changed["boxes"] = self._follow(scene["boxes"], before, changed["image"], arguments)
        if "trail" in scene:
            scene = _tracked(
                scene, *self._track(before, changed["image"], arguments | self.for_mask)
            )
        return scene | changed

    def _track(self, before: Node, after: Node, arguments: dict[str, Any]) -> tuple[Any, ...]:
        if self.op == "resize":
            return Track.resize, _sides(after), arguments["nearest_edge"]
        if self.op == "flip":
            return Track.flip, arguments["horizontal"], arguments["vertical"]
        if self.op.startswith("warp_"):
            return Track.warp, arguments["fill_value"], arguments["matrix"]
        if self.op == "crop":
            return Track.centre, _sides(after)
        first = _first_border(before, after, arguments["padding"])
        last = _sides(after) - _sides(before) - first
        return Track.pad, first, last, arguments["fill_values"], PAD_MODES.index(arguments["mode"])

    def _follow(self, boxes: Node, before: Node, after: Node, arguments: dict[str, Any]) -> Node:
        if self.op == "resize":
            return boxes * (_as_box(_sides(after)) / _as_box(_sides(before)))
        if self.op == "flip":
            across, down = (
                fn.cast(arguments[name], dtype="bool") for name in ("horizontal", "vertical")
            )
            mirrored = _as_box(_sides(before)) - fn.cat(boxes[:, 2:], boxes[:, :2], axis=1)
            return math.where(fn.stack(across, down, across, down), mirrored, boxes)
        if self.op.startswith("warp_"):
            return fn.bb_warp(boxes, matrix=arguments["matrix"], size=_sides(after))
        if self.op == "pad_image":
            return _seen_from(-_first_border(before, after, arguments["padding"]), boxes, after)
        lost = _sides(before) - _sides(after)
        # A central crop starts at half of that, where a tie goes to the even number.
        return _seen_from((lost + (lost >> 1 & 1)) >> 1, boxes, after)


@dataclasses.dataclass(frozen=True)
class Window:
    """A random crop whose place is known to the graph, so that boxes and a mask can follow it."""

    size: list[int] | Draw  # A draw gives the place too.

    def __call__(self, scene: Scene) -> Scene:
        if isinstance(self.size, Draw):
            anchor, size = self.size(scene["image"])
        else:
            size = fn.constant(idata=self.size)
            shares = fn.random.uniform(range=(0, 1), shape=[2], dtype="float64")
            places = math.max(_sides(scene["image"]) - size + 1, 1)
            anchor = fn.cast(math.floor(shares * places), dtype="int64")
        changed: Scene = {
            name: fn.slice(scene[name], axes=[0, 1], start=anchor, shape=size)
            for name in ("image", "mask")
            if name in scene
        }
        if "boxes" in scene:
            changed["boxes"] = _seen_from(anchor, scene["boxes"], changed["image"])
        return _tracked(scene, Track.window, anchor, size) | changed


@dataclasses.dataclass(frozen=True)
class Sanitize:
    """Drops small boxes and those that reach outside, with their labels."""

    least_side: float
    least_area: float
    sides_of: tuple[int, int]  # The image's axes of rows and columns.

    def __call__(self, scene: Scene) -> Scene:
        if "trail" in scene:
            return _tracked(scene, Track.sanitize, self.least_side, self.least_area)
        shape = fn.shapes(scene["image"])
        left, top, right, bottom = (scene["boxes"][:, edge] for edge in range(4))
        width, height = right - left, bottom - top
        is_kept = (math.min(width, height) >= self.least_side) & (width * height >= self.least_area)
        is_kept &= (math.min(left, top) >= 0) & (bottom <= shape[self.sides_of[0]])
        is_kept &= right <= shape[self.sides_of[1]]
        rows = [name for name in ("boxes", "labels") if name in scene]
        return scene | {name: fn.select_rows(scene[name], is_kept) for name in rows}


@dataclasses.dataclass(frozen=True)
class Mix:
    op: str
    alpha: float
    classes: int | None  # If the labels are still numbers.

    def __call__(self, scene: Scene) -> Scene:
        labels = scene["labels"]
        if self.classes:
            labels = fn.one_hot(labels, num_classes=self.classes)
        arguments = {"alpha": self.alpha, "per_batch": True}
        image, labels = _run(self.op, [scene["image"], labels], arguments)
        return scene | {"image": image, "labels": labels}


@dataclasses.dataclass(frozen=True)
class Choice:
    weights: tuple[float, ...]
    branches: tuple[tuple[Move, ...], ...]
    is_per_batch: bool = False

    def __call__(self, scene: Scene) -> Scene:
        draw = fn.random.uniform(
            range=(0, sum(self.weights)), dtype="float64", per_batch=self.is_per_batch or None
        )
        return branch_on(
            [draw < bound for bound in itertools.accumulate(self.weights[:-1])],
            [functools.partial(moved, scene, branch) for branch in self.branches],
        )
