"""Operators on boxes and points."""

from typing import Any

import numpy as np

from headrace import Node
from headrace._definition import compute
from headrace.dali._operators.registry import (
    cast,
    native,
    operator,
    refuse,
)


@operator("coord_transform")
def coord_transform(points: Any, *, dtype: Any = None, **keywords: Any) -> Any:
    return cast(native("coord_transform", points, **keywords), dtype)


def _labels_for(boxes: Any) -> Any:
    return native("cast", boxes[:, 0], dtype="int32")


@operator(
    "random_bbox_crop",
    outputs=lambda inputs, keywords: 2 + inputs + bool(keywords.get("output_bbox_indices")),
)
def random_bbox_crop(
    boxes: Any,
    labels: Any = None,
    *,
    bbox_layout: str | None = None,
    shape_layout: str = "WH",
    total_num_attempts: int = -1,
    **keywords: Any,
) -> Any:
    if bbox_layout not in (None, "", "xyXY", "xyWH") or shape_layout not in ("", "WH", "HW"):
        refuse(
            "boxes must be xyXY or xyWH, and shapes WH or HW; there are no boxes in three "
            "dimensions"
        )
    if bbox_layout:
        keywords["ltrb"] = bbox_layout == "xyXY"
    sizes = {key: keywords.pop(key) for key in keywords.keys() & {"crop_shape", "input_shape"}}
    step = -1 if shape_layout == "HW" else 1
    keywords |= {key: size[:2][::step] for key, size in sizes.items()}
    anchor, shape, kept, classes, *indices = native(
        "random_bbox_crop", boxes, _labels_for(boxes) if labels is None else labels, **keywords
    )
    if "crop_shape" in sizes:
        whole = keywords["input_shape"]
        anchor, shape = (
            compute(
                "round($0 * float32($1))",
                part,
                whole if isinstance(whole, Node) else np.asarray(whole),
            )
            for part in (anchor, shape)
        )
    return anchor, shape, kept, *[classes] * (labels is not None), *indices


@operator("bbox_rotate", outputs=lambda inputs, _: inputs)
def bbox_rotate(
    boxes: Any, labels: Any = None, *, input_shape: Any, shape_layout: str = "HW", **keywords: Any
) -> Any:
    shape = [input_shape[shape_layout.index(axis)] for axis in "HW"]
    outputs = native(
        "bbox_rotate",
        boxes,
        _labels_for(boxes) if labels is None else labels,
        input_shape=shape,
        **keywords,
    )
    return outputs[0] if labels is None else outputs


@operator("box_encoder", outputs=2)
def box_encoder(boxes: Any, labels: Any, *, scale: float = 1, **keywords: Any) -> Any:
    """The scale cancels out of the offsets."""
    return native("box_encoder", boxes, labels, **keywords)
