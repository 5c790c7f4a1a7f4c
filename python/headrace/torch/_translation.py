"""Translates torchvision's transforms into operators, as far as the result is known to be the same.

Take this transform, which starts from a PIL image:

    transform                 becomes
    RandomResizedCrop(224)    the move random_resized_crop
    ToTensor()                nothing yet. The form is now "a float tensor, divided by 255".
    RandomHorizontalFlip()    the move flip, which gives the same before or after that division
    Normalize(mean, std)      nothing yet. The form notes the mean and the deviation.
    RandomErasing()           Python, as does all that follows it

Moves work on uint8 pixels. What the form has noted is done once, after them, by one operator that
is fused with the decoder and the moves.
"""

import dataclasses
import numbers
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from headrace import Node, fn
from headrace.torch._moves import Choice, Flip, Gray, Move, Operation, moved

PACKAGES = ("torchvision.transforms", "torchvision.transforms.v2")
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
MOST_CHOICES = 50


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

    def finish(self, image: Node) -> Node:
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


def _need(holds: object, reason: str) -> None:
    if not holds:
        raise NotNative(reason)


def _need_pil(form: Form) -> None:
    _need(
        form.kind == "pil",
        "it works on a tensor here, where its pixels differ from Pillow's; put it before the "
        "conversion",
    )


def _integers(value: Any, least: int) -> list[int]:
    values = list(value) if isinstance(value, Sequence) else [value]
    are_whole = all(isinstance(item, numbers.Integral) and int(item) >= least for item in values)
    _need(values and are_whole, f"{value!r} is not made of whole numbers from {least} on")
    return [int(item) for item in values]


def _height_and_width(size: Any) -> list[int]:
    sides = _integers(size, 1)
    return sides * 2 if len(sides) == 1 else sides


def _pass_order() -> str:
    """That of the Pillow which torchvision would call."""
    import PIL

    release = tuple(map(int, PIL.__version__.split(".")[:2]))
    return "width_first" if release < (12, 2) else "pillow_12" if release < (13,) else "pillow_13"


def _filter(transform: Any, form: Form) -> dict[str, Any]:
    name = getattr(transform.interpolation, "value", transform.interpolation)
    _need(name in FILTERS, f"there is no native filter {name}")
    return {"interp_type": FILTERS[name], "pass_order": None if form.is_on_gpu else _pass_order()}


def _resize(transform: Any, form: Form) -> Outcome:
    _need_pil(form)
    size, cap = _integers(transform.size, 1), transform.max_size
    _need(cap is None or (len(size) == 1 and cap > size[0]), "torchvision refuses its max_size")
    target = {"size": size} if len(size) == 2 else {"resize_shorter": size[0], "max_size": cap}
    resize = Operation("resize", target | _filter(transform, form))
    return (resize,), dataclasses.replace(form, least_side=min(size) if cap is None else 1)


def _random_resized_crop(transform: Any, form: Form) -> Outcome:
    _need_pil(form)
    size = _height_and_width(transform.size)
    area, ratio = [*map(float, transform.scale)], [*map(float, transform.ratio)]
    _need(0 < area[0] <= area[1] <= 1 and 0 < ratio[0] <= ratio[1], "its ranges are unusual")
    window = {"size": size, "random_area": area, "random_aspect_ratio": ratio}
    crop = Operation("random_resized_crop", window | _filter(transform, form))
    return (crop,), dataclasses.replace(form, least_side=min(size))


def _center_crop(transform: Any, form: Form) -> Outcome:
    size = _height_and_width(transform.size)
    may_pad = max(size) > form.least_side
    _need(not (may_pad and form.mean), "it may pad a tensor that is already normalized")
    policy = "pad" if may_pad else "error"
    crop = Operation("crop", {"crop": size, "out_of_bounds_policy": policy})
    return (crop,), dataclasses.replace(form, least_side=min(size))


def _border(transform: Any, form: Form, padding: Any, least_size: list[int]) -> Operation:
    _need(form.kind == "pil", "it pads a tensor; put it before the conversion")
    _need(not form.is_on_gpu, "pad_image has no GPU form")
    sides = _integers(padding, 0)
    fill = 0 if transform.fill is None else transform.fill
    fills = _integers(fill, 0)
    _need(max(fills) < 256 and len(fills) in (1, form.channels), "its fill is not a pixel")
    _need(len(sides) in (1, 2, 4), "its padding has a wrong length")
    arguments = {"padding": (sides * 4)[:4], "least_size": least_size, "fill_values": fills}
    return Operation("pad_image", arguments | {"mode": transform.padding_mode})


def _pad(transform: Any, form: Form) -> Outcome:
    return (_border(transform, form, transform.padding, [0, 0]),), form


def _random_crop(transform: Any, form: Form) -> Outcome:
    size, padding = _height_and_width(transform.size), transform.padding
    moves: tuple[Move, ...] = (Operation("random_crop", {"size": size}),)
    least_size = size if transform.pad_if_needed else [0, 0]
    if padding is not None and ".v2." in type(transform).__module__:
        left, right, top, bottom = padding
        moves = (_border(transform, form, [left, top, right, bottom], least_size), *moves)
    else:
        # Version 1 pads twice, so that a mirrored border is mirrored in turn.
        if transform.pad_if_needed:
            moves = (_border(transform, form, 0, least_size), *moves)
        if padding is not None:
            moves = (_border(transform, form, padding, [0, 0]), *moves)
    return moves, dataclasses.replace(form, least_side=min(size))


def _flip(axis: str) -> Callable[[Any, Form], Outcome]:
    return lambda transform, form: ((Flip(axis, min(1.0, max(0.0, float(transform.p)))),), form)


def _grayscale(transform: Any, form: Form) -> Outcome:
    _need_pil(form)
    channels = transform.num_output_channels
    _need(channels in (1, 3), "torchvision refuses its number of channels")
    return (Gray(form.channels, channels),), dataclasses.replace(form, channels=channels)


def _conversion(kind: str, scaling: str | None) -> Callable[[Any, Form], Outcome]:
    def convert(transform: Any, form: Form) -> Outcome:
        _need(form.kind == "pil", "its input is a tensor already")
        is_float32 = torch.get_default_dtype() == torch.float32
        _need(is_float32 or not scaling, "PyTorch's default dtype is not float32")
        return (), dataclasses.replace(form, kind=kind, scaling=scaling)

    return convert


def _to_image(transform: Any, form: Form) -> Outcome:
    return (), dataclasses.replace(form, kind="tv_image")


def _to_pure_tensor(transform: Any, form: Form) -> Outcome:
    return (), form if form.kind == "pil" else dataclasses.replace(form, kind="tensor")


def _to_dtype(transform: Any, form: Form) -> Outcome:
    _need(form.kind != "pil", "its input is not a tensor")
    if transform.dtype == (torch.uint8 if form.scaling is None else torch.float32):
        return (), form
    _need(transform.dtype == torch.float32, f"only float32 is native, not {transform.dtype}")
    is_v2 = ".v2." in type(transform).__module__
    scaling = ("multiplied" if is_v2 else "divided") if getattr(transform, "scale", True) else None
    return (), dataclasses.replace(form, scaling=scaling or "unscaled")


def _normalize(transform: Any, form: Form) -> Outcome:
    _need(form.scaling is not None, "its input is not a float tensor")
    _need(not form.mean, "the image is normalized already")
    mean, deviation = (np.asarray(part, np.float64) for part in (transform.mean, transform.std))
    are_plain = all(
        part.shape in ((), (1,), (form.channels,)) and np.isfinite(part).all()
        for part in (mean, deviation)
    )
    _need(are_plain and deviation.all(), "its values do not fit the image's channels")
    return (), dataclasses.replace(
        form, mean=tuple(mean.ravel().tolist()), deviation=tuple(deviation.ravel().tolist())
    )


def _choice(weights: list[float], branches: list[Any], form: Form) -> Outcome:
    _need(len(weights) == len(branches) <= MOST_CHOICES, "it has too many choices, or weights")
    _need(min(weights) >= 0 and 0 < sum(weights) < np.inf, "its chances are unusual")
    found = [translate(branch, form) for branch in branches]
    for translation in found:
        if translation.rest:
            raise NotNative(f"of its {name_of(translation.rest[0])}: {translation.reason}")
    forms = [dataclasses.replace(translation.form, least_side=1) for translation in found]
    _need(len(set(forms)) == 1, "its branches give images of different kinds")
    choice = Choice(tuple(weights), tuple(translation.moves for translation in found))
    least_side = min(translation.form.least_side for translation in found)
    return (choice,), dataclasses.replace(forms[0], least_side=least_side)


def _random_apply(transform: Any, form: Form) -> Outcome:
    chance = float(transform.p)
    return _choice([chance, 1 - chance], [list(transform.transforms), []], form)


def _random_choice(transform: Any, form: Form) -> Outcome:
    branches = [[branch] for branch in transform.transforms]
    return _choice([*map(float, transform.p or [1] * len(branches))], branches, form)


RULES: dict[str, Callable[[Any, Form], Outcome]] = {
    "CenterCrop": _center_crop,
    "ConvertImageDtype": _to_dtype,
    "Grayscale": _grayscale,
    "Identity": lambda transform, form: ((), form),
    "Normalize": _normalize,
    "Pad": _pad,
    "PILToTensor": _conversion("tensor", None),
    "RandomApply": _random_apply,
    "RandomChoice": _random_choice,
    "RandomCrop": _random_crop,
    "RandomHorizontalFlip": _flip("horizontal"),
    "RandomResizedCrop": _random_resized_crop,
    "RandomVerticalFlip": _flip("vertical"),
    "Resize": _resize,
    "ToDtype": _to_dtype,
    "ToImage": _to_image,
    "ToPureTensor": _to_pure_tensor,
    "ToTensor": _conversion("tensor", "divided"),
}


def name_of(value: Any) -> str:
    return str(getattr(value, "__name__", type(value).__name__))


def _torchvision_name(transform: Any) -> str | None:
    """Nothing for a subclass, or for an instance that was given hooks or methods of its own."""
    kind = type(transform)
    if not any(getattr(sys.modules.get(name), kind.__name__, None) is kind for name in PACKAGES):
        return None
    own = vars(transform)
    changes = ("forward", "transform", "make_params", "get_params")
    is_changed = any(map(own.get, ("_forward_hooks", "_forward_pre_hooks", *changes)))
    return None if is_changed else kind.__name__


def flattened(transforms: Sequence[Any]) -> Iterator[Any]:
    for transform in transforms:
        if _torchvision_name(transform) == "Compose":
            yield from flattened(transform.transforms)
        else:
            yield transform


@dataclasses.dataclass
class Remainder:
    """The part of a transform that Python does, from the pixels that the operators give."""

    kind: str  # Of the form in which it takes them.
    transforms: list[Any]

    def wrapped(self, pixels: NDArray[Any]) -> Any:
        """As the transforms before it would have left it. `pixels` is not used afterwards."""
        if self.kind == "pil":
            from PIL import Image

            is_gray = pixels.shape[2] == 1
            return Image.fromarray(pixels[..., 0].copy() if is_gray else pixels)
        tensor = torch.from_numpy(pixels.copy())
        if self.kind == "tensor":
            return tensor
        from torchvision import tv_tensors

        return tv_tensors.Image(tensor)

    def may_read_metadata(self) -> bool:
        """A PIL image carries its file's EXIF and colour profile, which torchvision ignores."""
        return self.kind == "pil" and not all(
            _torchvision_name(transform) not in (None, "Lambda")
            and not hasattr(transform, "transforms")
            for transform in self.transforms
        )

    def finish(self, image: Any) -> Any:
        for transform in self.transforms:
            image = transform(image)
        return image

    def __call__(self, pixels: NDArray[Any]) -> Any:
        return self.finish(self.wrapped(pixels))


@dataclasses.dataclass
class Translation:
    moves: tuple[Move, ...]
    form: Form
    native: list[Any]  # The transforms that those two stand for.
    rest: list[Any]
    reason: str = ""  # Why the first of the rest is not native.

    def __call__(self, image: Node) -> Node:
        return self.form.finish(moved(image, self.moves))

    def remainder(self) -> Remainder:
        return Remainder(self.form.kind, self.rest)


def translate(transforms: Sequence[Any], form: Form, keeps_pil: bool = False) -> Translation:
    """Finds the longest native prefix. With `keeps_pil`, that must leave an RGB image."""
    found = Translation((), form, [], list(flattened(transforms)))
    while found.rest:
        try:
            name = _torchvision_name(found.rest[0])
            _need(name, "it is not one of torchvision's own transforms, unchanged")
            _need(name in RULES, "there is no operator that is known to give its result")
            moves, form = RULES[str(name)](found.rest[0], found.form)
            is_rgb = (form.kind, form.channels) == ("pil", 3)
            _need(is_rgb or not keeps_pil, "the parts of the dataset end in different forms")
        except NotNative as refusal:
            found.reason = str(refusal)
            break
        found.moves, found.form = found.moves + moves, form
        found.native.append(found.rest.pop(0))
    return found
