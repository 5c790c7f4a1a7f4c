"""A transform of torchvision or timm inside a pipeline."""

import functools
from typing import Any, NoReturn

import numpy as np
import torch

from headrace import GraphError, Node
from headrace._callbacks import add_function
from headrace._context import current
from headrace.torch._moves import Scene
from headrace.torch._rules.form import Form
from headrace.torch._translation import (
    Remainder,
    Translation,
    mixes_batches,
    name_of,
    translate,
    without_pure_ending,
)

EXAMPLE_SIDE = 1024  # For an image of unknown size. Any usual crop fits it.


def _refuse(reason: str) -> NoReturn:
    with current().call() as (file, line):
        raise GraphError(f"{file}:{line}: apply {reason}")


def _as_array(image: Any) -> Any:
    # NumPy would take a grey PIL image for an array of two axes.
    return np.atleast_3d(image) if hasattr(image, "getbands") else image


def _in_python(remainder: Remainder, pixels: Any) -> Any:
    return _as_array(remainder(pixels))


def _with_targets(remainder: Remainder, names: list[str], pixels: Any, *arrays: Any) -> Any:
    """Calls the transforms as torchvision's detection datasets do."""
    from torchvision import tv_tensors

    image, given = remainder.wrapped(pixels), dict(zip(names, arrays, strict=True))
    target = {name: torch.from_numpy(array) for name, array in given.items()}
    if "boxes" in target:
        sides = pixels.shape[:2] if remainder.kind == "pil" else pixels.shape[1:]
        target["boxes"] = tv_tensors.BoundingBoxes(
            target["boxes"], format="XYXY", canvas_size=sides
        )
    if "mask" in target:  # Two axes of 1 keep SanitizeBoundingBoxes from taking rows for objects.
        target["mask"] = tv_tensors.Mask(target["mask"].reshape(1, 1, *given["mask"].shape[:2]))
    for transform in remainder.transforms:
        image, target = transform(image, target)
    results = {name: np.asarray(value) for name, value in target.items()}
    if "mask" in results:
        mask = results["mask"]
        results["mask"] = mask.reshape(*mask.shape[-2:], *given["mask"].shape[2:])
    return _as_array(image), *results.values()


def _layout_of(value: Any) -> str:
    """Without this, a tensor would be taken to have the layout of the function's input."""
    if np.ndim(value) != 3:
        return ""
    return "CHW" if isinstance(value, torch.Tensor) else "HWC"


def _examples_of(scene: Scene) -> tuple[Any, ...]:
    examples = {}
    for name, node in scene.items():
        spec = current().builder.spec_of(node._edge)
        unknown = EXAMPLE_SIDE if name in ("image", "mask") else 1
        examples[name] = np.ones([unknown if side < 0 else side for side in spec.shape], spec.dtype)
    if "boxes" in scene:
        count = len(examples.get("labels", examples["boxes"]))
        examples["boxes"] = np.tile(np.array([0, 0, EXAMPLE_SIDE, EXAMPLE_SIDE], "f4"), (count, 1))
    return tuple(examples.values())


def _finish_in_python(translation: Translation, scene: Scene) -> Any:
    if any(map(mixes_batches, translation.rest)):
        first = name_of(translation.rest[0])
        _refuse(f"cannot mix a batch in or after Python, where {first} is: {translation.reason}")
    inputs = [node.cpu() for node in scene.values()]
    examples = _examples_of(scene)
    function = functools.partial(_in_python, translation.remainder())
    if len(scene) == 1:
        return add_function(inputs, function, {}, example=examples, layout_of=_layout_of)
    function = functools.partial(_with_targets, translation.remainder(), list(scene)[1:])
    keywords = {"num_outputs": len(scene)}
    return tuple(add_function(inputs, function, keywords, example=examples, layout_of=_layout_of))


def _form_of(scene: Scene) -> Form:
    for name, node in scene.items():
        if not isinstance(node, Node):
            _refuse(f"takes the output of an operator as its {name}, not a {type(node).__name__}")
    specs = {name: current().builder.spec_of(node._edge) for name, node in scene.items()}
    image, boxes, mask, labels = map(specs.get, ("image", "boxes", "mask", "labels"))
    assert image is not None
    if (image.dtype, image.layout) != ("uint8", "HWC") or image.shape[2] not in (1, 3):
        _refuse(f"takes a uint8 image of layout HWC with 1 or 3 channels, not {image}")
    if boxes and (boxes.dtype != "float32" or list(boxes.shape[1:]) not in ([4], [-1])):
        _refuse(f"takes boxes as float32 of shape [N, 4], not {boxes}")
    if mask and (len(mask.shape) < 2 or list(mask.shape[2:]) not in ([], [1])):
        _refuse(f"takes a mask of one channel, not {mask}")
    are_shares = labels and labels.dtype.startswith("float")
    return Form(
        is_on_gpu=image.is_on_gpu,
        channels=image.shape[2],
        has_boxes=bool(boxes),
        has_mask=bool(mask),
        labels=("shares" if are_shares else "numbers") if labels else None,
    )


def apply(
    transform: Any,
    image: Node,
    *,
    boxes: Node | None = None,
    mask: Node | None = None,
    labels: Node | None = None,
) -> Any:
    """Gives what `transform` would give for `image` as a PIL image.

    `image` is uint8 of layout HWC, as from `fn.decoders.image`. The longest prefix that has a
    translation becomes operators, and the rest a `python_function`. A result that torchvision would
    leave as a PIL image has layout HWC again, and a tensor has CHW.

    `boxes` are left, top, right and bottom in pixels, and `mask` has a class for each pixel.
    `labels` are those of the boxes, or for MixUp and CutMix that of the image. With any of the
    three, the result is a tuple: the image, and then those that were given, in this order.
    """
    given = {"image": image, "boxes": boxes, "mask": mask, "labels": labels}
    scene = {name: node for name, node in given.items() if node is not None}
    translation = translate(without_pure_ending(transform), _form_of(scene))
    scene = translation.of_scene(scene)
    if translation.rest:
        return _finish_in_python(translation, scene)
    return tuple(scene.values()) if len(scene) > 1 else scene["image"]
