"""The steps that torchvision's transforms become. Each adds its operators to a graph.

They are plain values, so that two epochs can be seen to need the same graph. All of them take and
give uint8 images of layout HWC.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

from headrace import Node, cond, fn
from headrace._definition import call


@dataclasses.dataclass(frozen=True)
class Operation:
    op: str
    arguments: dict[str, Any]

    def __call__(self, image: Node) -> Node:
        result: Node = call(self.op, [image], list(self.arguments.items()))
        return result


@dataclasses.dataclass(frozen=True)
class Flip:
    axis: str
    chance: float

    def __call__(self, image: Node) -> Node:
        sides: dict[str, Any] = {"horizontal": False, "vertical": False}
        sides[self.axis] = fn.random.coin_flip(probability=self.chance)
        flipped: Node = fn.flip(image, **sides)
        return flipped


@dataclasses.dataclass(frozen=True)
class Gray:
    channels_before: int
    channels: int

    def __call__(self, image: Node) -> Node:
        if self.channels_before == 3:
            # Pillow's weights and rounding. color_space_conversion may differ from them by 1.
            red, green, blue = (image[:, :, channel : channel + 1] for channel in range(3))
            weighted = red * 19595 + green * 38470 + blue * 7471 + 32768
            image = fn.cast(weighted >> 16, dtype="uint8")
        return fn.cat(image, image, image, axis=2) if self.channels == 3 else image


@dataclasses.dataclass(frozen=True)
class Choice:
    weights: tuple[float, ...]
    branches: "tuple[tuple[Move, ...], ...]"

    def __call__(self, image: Node) -> Node:
        draw = fn.random.uniform(range=(0, sum(self.weights)), dtype="float64")
        return branch_on(
            [draw < bound for bound in itertools.accumulate(self.weights[:-1])],
            [functools.partial(moved, image, branch) for branch in self.branches],
        )


Move = Operation | Flip | Gray | Choice


def moved(image: Node, moves: tuple[Move, ...]) -> Node:
    for move in moves:
        image = move(image)
    return image


def branch_on(tests: list[Node], branches: list[Callable[[], Node]]) -> Node:
    """Takes the branch of the first test that holds, or else the last one."""
    if not tests:
        return branches[0]()
    result: Node = cond(tests[0], branches[0], lambda: branch_on(tests[1:], branches[1:]))
    return result
