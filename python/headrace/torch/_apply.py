"""A torchvision transform inside a pipeline."""

import functools
from typing import Any

import numpy as np
import torch

from headrace import GraphError, Node
from headrace._callbacks import add_function
from headrace._context import current
from headrace.torch._translation import Form, Remainder, translate

EXAMPLE_SIDE = 1024  # For an image of unknown size. Any usual crop fits it.


def _in_python(remainder: Remainder, pixels: Any) -> Any:
    result = remainder(pixels)
    # NumPy would take a grey PIL image for an array of two axes.
    return np.atleast_3d(result) if hasattr(result, "getbands") else result


def _layout_of(value: Any) -> str:
    """Without this, a tensor would be taken to have the layout of the function's input."""
    if np.ndim(value) != 3:
        return ""
    return "CHW" if isinstance(value, torch.Tensor) else "HWC"


def apply(transform: Any, image: Node) -> Any:
    """Gives what `transform` would give for `image` as a PIL image.

    `image` is uint8 of layout HWC, as from `fn.decoders.image`. The longest prefix that has a
    translation becomes operators, and the rest a `python_function`. A result that torchvision would
    leave as a PIL image has layout HWC again, and a tensor has CHW.
    """
    builder = current().builder
    spec = builder.spec_of(image._edge)
    if (spec.dtype, spec.layout) != ("uint8", "HWC") or spec.shape[2] not in (1, 3):
        with current().call() as (file, line):
            raise GraphError(
                f"{file}:{line}: apply takes a uint8 image of layout HWC with 1 or 3 channels, "
                f"not {spec}"
            )
    translation = translate([transform], Form(is_on_gpu=spec.is_on_gpu, channels=spec.shape[2]))
    image = translation(image)
    if not translation.rest:
        return image
    spec = builder.spec_of(image._edge)
    example = np.ones([EXAMPLE_SIDE if side < 0 else side for side in spec.shape], spec.dtype)
    function = functools.partial(_in_python, translation.remainder())
    return add_function([image.cpu()], function, {}, example=example, layout_of=_layout_of)
