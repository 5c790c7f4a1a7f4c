"""Translates transforms into operators, as far as the result is known to be the same.

Take this transform, which starts from a PIL image:

    transform                 becomes
    RandomResizedCrop(224)    the move random_resized_crop
    ToTensor()                nothing yet. The form is now "a float tensor, divided by 255".
    RandomHorizontalFlip()    the move flip, which gives the same before or after that division
    Normalize(mean, std)      nothing yet. The form notes the mean and the deviation.
    RandomErasing()           the late move random_erasing
    Lambda(...)               Python, as does all that follows it

Moves work on uint8 pixels. What the form has noted is done once, after them, by one operator that
is fused with the decoder and the moves. Late moves follow that.
"""

import dataclasses
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from headrace.torch._moves import Choice, Mix, Move, Scene, moved
from headrace.torch._rules import colours, geometry, tensors, timm
from headrace.torch._rules.form import Form, NotNative, Outcome, Rule, is_v2, need

# The modules whose classes have rules, and what the names of those rules start with.
PACKAGES = {
    "torchvision.transforms": "",
    "torchvision.transforms.v2": "",
    "timm.data.auto_augment": "timm.",
    "timm.data.random_erasing": "timm.",
    "timm.data.transforms": "timm.",
}
MOST_CHOICES = 50


def _choice(weights: list[float], branches: list[Any], form: Form) -> Outcome:
    need(len(weights) == len(branches) <= MOST_CHOICES, "it has too many choices, or weights")
    need(min(weights) >= 0 and 0 < sum(weights) < np.inf, "its chances are unusual")
    found = [translate(branch, form) for branch in branches]
    for translation in found:
        if translation.rest:
            raise NotNative(f"of its {name_of(translation.rest[0])}: {translation.reason}")
    forms = [dataclasses.replace(each.form, least_side=1, late_moves=()) for each in found]
    need(len(set(forms)) == 1, "its branches give data of different kinds")
    early = tuple(each.moves for each in found)
    late = tuple(each.form.late_moves[len(form.late_moves) :] for each in found)
    need(not (any(early) and any(late)), "its branches work both before and after the conversion")
    after = dataclasses.replace(forms[0], least_side=min(each.form.least_side for each in found))
    if not any(late):
        return (Choice(tuple(weights), early),), dataclasses.replace(
            after, late_moves=form.late_moves
        )
    # torchvision mixes a whole batch in one call, and so chooses once for it.
    mixes = any(isinstance(move, Mix) for branch in late for move in branch)
    choice = Choice(tuple(weights), late, is_per_batch=mixes)
    return (), dataclasses.replace(after, late_moves=(*form.late_moves, choice))


def _random_apply(transform: Any, form: Form) -> Outcome:
    chance = float(transform.p)
    return _choice([chance, 1 - chance], [list(transform.transforms), []], form)


def _random_choice(transform: Any, form: Form) -> Outcome:
    branches = [[branch] for branch in transform.transforms]
    return _choice([*map(float, transform.p or [1] * len(branches))], branches, form)


RULES: dict[str, Rule] = {
    **colours.RULES,
    **geometry.RULES,
    **tensors.RULES,
    **timm.RULES,
    "RandomApply": _random_apply,
    "RandomChoice": _random_choice,
}


def name_of(value: Any) -> str:
    return str(getattr(value, "__name__", type(value).__name__))


def _known_name(transform: Any) -> str | None:
    """Nothing for a subclass, or for an instance that was given hooks or methods of its own."""
    kind = type(transform)
    homes = [name for name in PACKAGES if getattr(sys.modules.get(name), kind.__name__, 0) is kind]
    if not homes:
        return None
    own = vars(transform)
    changes = ("forward", "transform", "make_params", "get_params")
    is_changed = any(map(own.get, ("_forward_hooks", "_forward_pre_hooks", *changes)))
    return None if is_changed else PACKAGES[homes[0]] + kind.__name__


def mixes_batches(transform: Any) -> bool:
    inner = getattr(transform, "transforms", []) if _known_name(transform) else []
    return _known_name(transform) in ("CutMix", "MixUp") or any(map(mixes_batches, inner))


def without_pure_ending(transform: Any) -> list[Any]:
    """For callers that give arrays, and so cannot tell whether a last ToPureTensor has run."""
    steps = list(flattened([transform]))
    return steps[:-1] if steps and _known_name(steps[-1]) == "ToPureTensor" else steps


def flattened(transforms: Sequence[Any]) -> Iterator[Any]:
    for transform in transforms:
        if _known_name(transform) == "Compose":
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
            _known_name(transform) not in (None, "Lambda") and not hasattr(transform, "transforms")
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

    def of_scene(self, scene: Scene) -> Scene:
        scene = moved(scene, self.moves)
        return moved(scene | {"image": self.form.convert(scene["image"])}, self.form.late_moves)

    def remainder(self) -> Remainder:
        return Remainder(self.form.kind, self.rest)


def translate(transforms: Sequence[Any], form: Form, keeps_pil: bool = False) -> Translation:
    """Finds the longest native prefix. With `keeps_pil`, that must leave an RGB image."""
    found = Translation((), form, [], list(flattened(transforms)))
    while found.rest:
        try:
            name = _known_name(found.rest[0])
            need(name, "it is not one of torchvision's or timm's own transforms, unchanged")
            need(name in RULES, "there is no operator that is known to give its result")
            need(is_v2(found.rest[0]) or not form.has_targets, "only v2 takes boxes and masks")
            moves, form = RULES[str(name)](found.rest[0], found.form)
            need(not (moves and form.late_moves), "the tensor has been changed before it")
            is_rgb = (form.kind, form.channels) == ("pil", 3)
            need(is_rgb or not keeps_pil, "the parts of the dataset end in different forms")
        except NotNative as refusal:
            found.reason = str(refusal)
            break
        found.moves, found.form = found.moves + moves, form
        found.native.append(found.rest.pop(0))
    return found
