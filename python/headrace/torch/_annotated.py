"""torchvision's datasets with boxes and masks, as `wrap_dataset_for_transforms_v2` gives them.

Operators transform the image, and leave a trail of what they drew. Here torchvision's own functions
then take the target along that trail, so every kind of box and mask comes out as it would have.
"""

import dataclasses
import os
import sys
from typing import Any
from xml.etree import ElementTree

from numpy.typing import NDArray

from headrace.torch._moves import PAD_MODES, Track
from headrace.torch._rules.form import Form

KINDS = ("CocoDetection", "VOCDetection", "VOCSegmentation")


def kind_of(part: Any) -> str | None:
    """Nothing unless `part[index]` is known to load as `target_of` does, and call `transforms`."""
    own = getattr(part, "__dict__", {})
    inner, module = type(own.get("_dataset")), sys.modules.get("torchvision.datasets")
    is_known = inner.__name__ in KINDS and getattr(module, inner.__name__, None) is inner
    is_wrapper = is_known and type(part).__getitem__.__module__.startswith(
        "torchvision.tv_tensors."
    )
    return inner.__name__ if is_wrapper and "_wrapper" in own else None


def form_of(part: Any) -> Form:
    form = Form(has_mask=True, has_python_targets=True)
    is_segmented = kind_of(part) == "VOCSegmentation"
    return form if is_segmented else dataclasses.replace(form, has_boxes=True, labels="numbers")


def path_of(part: Any, index: int) -> str:
    if kind_of(part) != "CocoDetection":
        return str(part.images[index])
    return str(os.path.join(part.root, part.coco.loadImgs(part.ids[index])[0]["file_name"]))


def target_of(part: Any, index: int) -> Any:
    """Before any transform. Of the image, it reads only the size."""
    from PIL import Image

    if kind_of(part) == "CocoDetection":
        stored = part.coco.loadAnns(part.coco.getAnnIds(part.ids[index]))
    elif kind_of(part) == "VOCDetection":
        stored = part.parse_voc_xml(ElementTree.parse(part.annotations[index]).getroot())
    else:
        stored = Image.open(part.masks[index])
    with Image.open(path_of(part, index)) as image:
        return part._wrapper(index, (image, stored))[1]


def _one_step(value: Any, track: Track, numbers: list[float]) -> Any:
    from torchvision.transforms import InterpolationMode, v2

    whole, kernels = [*map(int, numbers)], v2.functional
    if track == Track.resize:
        mode = InterpolationMode.NEAREST if whole[2] else InterpolationMode.NEAREST_EXACT
        return kernels.resize(value, whole[:2], mode)
    if track == Track.flip:
        value = kernels.horizontal_flip(value) if whole[0] else value
        return kernels.vertical_flip(value) if whole[1] else value
    if track == Track.centre:
        return kernels.center_crop(value, whole)
    if track == Track.window:
        return kernels.crop(value, *whole)
    if track == Track.pad:
        top, left, bottom, right, fill, mode = whole
        return kernels.pad(value, [left, top, right, bottom], fill, PAD_MODES[mode])
    matrix = numbers[1:]
    coefficients = (
        [entry / matrix[8] for entry in matrix[:8]] if len(matrix) == 9 else [*matrix, 0, 0]
    )
    return kernels.perspective(value, None, None, InterpolationMode.NEAREST, whole[0], coefficients)


def followed(target: Any, trail: NDArray[Any]) -> Any:
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    rest = trail.tolist()
    while rest:
        track, count = Track(rest[0]), int(rest[1])
        numbers, rest = rest[2 : 2 + count], rest[2 + count :]
        if track == Track.sanitize:
            target = v2.SanitizeBoundingBoxes(*numbers)(target)
        elif isinstance(target, dict):
            movable = [name for name in target if isinstance(target[name], tv_tensors.TVTensor)]
            target |= {name: _one_step(target[name], track, numbers) for name in movable}
        else:
            target = _one_step(target, track, numbers)
    return target
