"""What all rules share: the form of the data between two transforms, and ways to refuse."""

import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace import Node, fn
from headrace.torch._moves import Choice, Move

# By torchvision's names and by Pillow's numbers.
FILTERS: dict[object, str] = {
    "nearest": "nearest",
    "nearest-exact": "nearest",
    "bilinear": "linear",
    "bicubic": "cubic",
    "lanczos": "lanczos",
    0: "nearest",
    1: "lanczos",
    2: "linear",
    3: "cubic",
}


class NotNative(Exception):
    """Its text says why a transform stays in Python."""


@dataclasses.dataclass(frozen=True)
class Form:
    """What torchvision would hold at some point of a transform."""

    kind: str = "pil"  # Or "tensor", or "tv_image" for a tv_tensors.Image.
    is_on_gpu: bool = False
    channels: int = 3
    least_side: int = 1  # No image can be smaller.
    # How uint8 became float32, if it has: "divided" by 255, "multiplied" by 1/255, or "unscaled".
    scaling: str | None = None
    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()
    late_moves: tuple[Move, ...] = ()  # They work on the tensor, after the conversion.
    has_boxes: bool = False
    has_mask: bool = False
    has_python_targets: bool = False  # Those two follow a trail.
    labels: str | None = None  # "numbers", or "shares" for one value per class.

    @property
    def has_targets(self) -> bool:
        return self.has_boxes or self.has_mask

    def convert(self, image: Node) -> Node:
        if self.kind == "pil":
            return image
        if self.scaling is None:
            return fn.crop_mirror_normalize(image, dtype="uint8")
        top = 1 if self.scaling == "unscaled" else 255
        if self.mean:
            mean, deviation = (np.multiply(part, top) for part in (self.mean, self.deviation))
            return fn.crop_mirror_normalize(
                image, mean=mean.tolist(), std=deviation.tolist(), scale=1
            )
        # To the last bit, since a later transform may truncate these back to uint8.
        if self.scaling == "divided":
            return fn.crop_mirror_normalize(image) / 255.0
        return fn.crop_mirror_normalize(image, scale=1 / top)


Outcome = tuple[tuple[Move, ...], Form]
Rule = Callable[[Any, Form], Outcome]


def need(holds: object, reason: str) -> None:
    if not holds:
        raise NotNative(reason)


def need_pil(form: Form) -> None:
    need(
        form.kind == "pil",
        "it works on a tensor here, where its pixels differ from Pillow's; put it before the "
        "conversion",
    )


def integers(value: Any, least: int) -> list[int]:
    values = list(value) if isinstance(value, Sequence) else [value]
    are_whole = all(isinstance(item, numbers.Integral) and int(item) >= least for item in values)
    need(values and are_whole, f"{value!r} is not made of whole numbers from {least} on")
    return [int(item) for item in values]


def height_and_width(size: Any) -> list[int]:
    sides = integers(size, 1)
    return sides * 2 if len(sides) == 1 else sides


def is_v2(transform: Any) -> bool:
    return ".v2." in type(transform).__module__


def filter_of(interpolation: Any, moves_pixels: bool = False) -> str:
    """Pillow has fewer filters for a warp than for a resize."""
    name = getattr(interpolation, "value", interpolation)
    is_known = name in FILTERS and not (moves_pixels and FILTERS[name] == "lanczos")
    need(is_known, f"there is no native filter {name}")
    return FILTERS[name]


def pixel(fill: Any, channels: int) -> list[int]:
    values = integers(0 if fill is None else fill, 0)
    need(max(values) < 256 and len(values) in (1, channels), "its fill is not a pixel")
    return values


def fill_of(transform: Any, form: Form, of_mask: bool = False) -> list[int]:
    """In v2, each type of input may have its own."""
    fill = transform.fill
    if isinstance(fill, dict):
        from PIL import Image
        from torchvision import tv_tensors

        kind = tv_tensors.Mask if of_mask else Image.Image
        need(kind in fill or "others" in fill, "its fill names neither that type nor the others")
        fill = fill.get(kind, fill.get("others"))
    return pixel(fill, 1 if of_mask else form.channels)


def chance_of(probability: Any) -> float:
    return min(1.0, max(0.0, float(probability)))


def sometimes(probability: Any, move: Move) -> tuple[Move, ...]:
    chance = chance_of(probability)
    return (Choice((chance, 1 - chance), ((move,), ())),)
