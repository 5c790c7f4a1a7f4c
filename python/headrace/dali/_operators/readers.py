"""Readers and decoders."""

import dataclasses
from typing import Any

import numpy as np

from headrace._definition import compute
from headrace.dali import tfrecord
from headrace.dali._operators import images
from headrace.dali._operators.registry import (
    cast,
    dtype_name,
    family,
    native,
    operator,
    refuse,
    spec,
)
from headrace.dali.types import DALIImageType

ORDER = ("random_shuffle", "shuffle_after_epoch", "shuffle_after_epoch_seed", "seed")
# The pipeline reads these from the call.
SHARDING = ("shard_id", "num_shards", "pad_last_batch", "stick_to_shard")
EXTENSIONS = "jpg jpeg png bmp tif tiff pnm ppm pgm pbm jp2 webp flac ogg wav"
FILE_FILTERS = [f"*.{name}" for name in EXTENSIONS.split()]


def order_of(keywords: dict[str, Any]) -> dict[str, Any]:
    """All shards must shuffle alike. Ranks vary `seed`, so it counts only for a single shard."""
    own = keywords.get("seed", 0) if keywords.get("num_shards", 1) == 1 else 0
    shuffles = bool(keywords.get("random_shuffle") or keywords.get("shuffle_after_epoch"))
    return {"random_shuffle": shuffles, "seed": keywords.get("shuffle_after_epoch_seed", own)}


def read(op: str, keywords: dict[str, Any], **more: Any) -> Any:
    rest = {
        key: value
        for key, value in keywords.items()
        if key not in ORDER + SHARDING and not (isinstance(value, str) and not value)
    }
    return native(op, **order_of(keywords) | rest | more)


def _is_listed(keywords: dict[str, Any]) -> bool:
    return bool(keywords.get("file_list") or len(keywords.get("files", ())))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


@operator("readers.file", outputs=2)
def file(*, file_filters: Any = FILE_FILTERS, **keywords: Any) -> Any:
    return read(
        "readers.file", keywords, file_filters=None if _is_listed(keywords) else file_filters
    )


@operator("readers.numpy")
def numpy(*, file_filter: str = "*.npy", **keywords: Any) -> Any:
    return read(
        "readers.numpy", keywords, file_filters=None if _is_listed(keywords) else file_filter
    )


def _coco_fields(keywords: dict[str, Any]) -> list[str]:
    more = {
        "polygon_masks": ["polygons", "vertices"],
        "pixelwise_masks": ["mask"],
        "image_ids": ["image_id"],
    }
    return [
        "data",
        "boxes",
        "labels",
        *(field for flag in more if keywords.get(flag) for field in more[flag]),
    ]


@operator("readers.coco", outputs=lambda _, keywords: len(_coco_fields(keywords)))
def coco(**keywords: Any) -> Any:
    fields = _coco_fields(keywords)
    for flag in (
        "polygon_masks",
        "pixelwise_masks",
        "image_ids",
        "save_preprocessed_annotations",
        "save_preprocessed_annotations_dir",
    ):
        keywords.pop(flag, None)
    for name in keywords.keys() & {"preprocessed_annotations", "images"}:
        if keywords.pop(name):
            refuse(f"'{name}' is not supported; give an annotations_file with just those images")
    outputs = dict(
        zip(
            fields,
            read("readers.coco", keywords, fields=fields, listed_class_order=True),
            strict=True,
        )
    )
    if "mask" in outputs:
        mask = cast(outputs["mask"], "int32")
        outputs["mask"] = (
            mask
            if len(spec(mask).shape) == 3
            else native("expand_dims", mask, axes=[2], new_axis_names="C")
        )
    if "image_id" in outputs:
        outputs["image_id"] = cast(outputs["image_id"], "int32")
    return tuple(outputs.values())


@operator("readers.webdataset", outputs=lambda _, keywords: len(_listed(keywords.get("ext"))))
def webdataset(
    *,
    ext: Any,
    dtypes: Any = None,
    missing_component_behavior: str = "",
    case_sensitive_extensions: bool = True,
    **keywords: Any,
) -> Any:
    outputs = read(
        "readers.webdataset",
        keywords,
        ext=_listed(ext),
        parse_labels=False,
        missing_component_behavior=missing_component_behavior or "empty",
    )
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    types = _listed(dtypes) if dtypes is not None else ["uint8"] * len(outputs)
    return tuple(
        data if dtype_name(dtype) == "uint8" else native("reinterpret", data, dtype=dtype)
        for data, dtype in zip(outputs, types, strict=True)
    )


@operator("readers.tfrecord", outputs=lambda _, keywords: len(keywords.get("features", ())))
def records(
    *,
    path: Any,
    features: dict[str, tfrecord.FixedLenFeature],
    index_path: Any = None,
    **keywords: Any,
) -> Any:
    types = [feature.dtype for feature in features.values()]
    outputs = read(
        "readers.tfrecord",
        keywords,
        paths=path,
        index_paths=index_path,
        features=list(features),
        types=types,
    )
    return tuple(
        data if feature.dtype == tfrecord.string else reshaped(data, list(feature.shape))
        for data, feature in zip(
            outputs if len(types) > 1 else [outputs], features.values(), strict=True
        )
    )


def reshaped(data: Any, shape: list[int]) -> Any:
    return native("reshape", data, shape=shape) if shape else native("reshape", data, shape=[1])[0]


@operator("readers.mxnet", outputs=2)
def mxnet(**keywords: Any) -> Any:
    return read("readers.mxnet", keywords)


def _nemo_wants(keywords: dict[str, Any]) -> list[bool]:
    return [
        True,
        keywords.get("read_sample_rate", True),
        keywords.get("read_text", True),
        keywords.get("read_idxs", False),
    ]


@operator("readers.nemo_asr", outputs=lambda _, keywords: sum(_nemo_wants(keywords)))
def nemo_asr(
    *,
    downmix: bool = True,
    dtype: Any = None,
    sample_rate: float = -1,
    quality: float = 50,
    **keywords: Any,
) -> Any:
    wants = _nemo_wants(keywords)
    for flag in ("read_sample_rate", "read_text", "read_idxs", "normalize_text"):
        keywords.pop(flag, None)
    data, text, offset, duration, index = read("readers.nemo_asr", keywords)
    sound, rate = audio(
        data,
        downmix=downmix,
        dtype=dtype,
        sample_rate=max(sample_rate, 0),
        offset=offset,
        duration=duration,
    )
    outputs = sound, rate, text, native("reshape", index, shape=[1])
    return tuple(output for output, is_wanted in zip(outputs, wants, strict=True) if is_wanted)


@dataclasses.dataclass
class _VideoOutputs:
    keywords: dict[str, Any]

    @property
    def has_label(self) -> bool:
        return "labels" in self.keywords or bool(
            self.keywords.get("file_root") or self.keywords.get("file_list")
        )

    @property
    def numbers(self) -> str:
        given = self.keywords.get("enable_frame_num", False)
        return str({True: "scalar", False: "none"}.get(given, given))

    def __len__(self) -> int:
        return (
            1
            + self.has_label
            + (self.numbers != "none")
            + bool(self.keywords.get("enable_timestamps"))
        )


def _frames_as(
    frames: Any, dtype: Any, normalized: bool = False, image_type: int = DALIImageType.RGB
) -> Any:
    if image_type != DALIImageType.RGB:
        frames = images.convert_colours(
            frames, image_type=DALIImageType.RGB, output_type=image_type
        )
    return compute("$0 / 255.0", frames) if normalized else cast(frames, dtype)


def _pad_mode(mode: Any, fill_value: Any) -> str:
    mode = {"repeat": "edge"}.get(mode, mode)
    if mode not in ("none", "constant", "edge") or np.any(fill_value):
        refuse("a clip can be padded only with black, or by the pad_mode edge")
    return str(mode)


@operator(
    "readers.video",
    "experimental.readers.video",
    outputs=lambda _, keywords: len(_VideoOutputs(keywords)),
)
def video(*, resizing: dict[str, Any] | None = None, **keywords: Any) -> Any:
    wanted = _VideoOutputs(dict(keywords))
    form = {key: keywords.pop(key) for key in keywords.keys() & {"normalized", "image_type"}}
    dtype, mode = (
        keywords.pop("dtype", None),
        _pad_mode(keywords.pop("pad_mode", "none"), keywords.pop("fill_value", 0)),
    )
    if (
        keywords.pop("file_list_frame_num", False)
        or keywords.pop("file_list_format", "timestamps") != "timestamps"
    ):
        refuse("a file_list gives its ranges in seconds, not in frames")
    if keywords.pop("channels", 3) != 3:
        refuse("'channels' must be 3")
    keywords.pop("file_list_include_preceding_frame", None)
    keywords |= {
        "files": keywords.pop("filenames", None) or None,
        "enable_frame_num": wanted.numbers != "none",
    }
    if keywords.pop("uniform_sample", False):
        keywords["sampling"] = "spread"
    if mode != "none":
        keywords |= {"pad_mode": mode, "pad_sequences": True}
    frames, label, *rest = read("readers.video", keywords)
    if resizing is not None:
        frames = images.resize(frames, **resizing)
    if wanted.numbers == "scalar":
        rest[0] = rest[0][:1]
    return _frames_as(frames, dtype, **form), *[label] * wanted.has_label, *rest


@operator("readers.video_resize", outputs=lambda _, keywords: len(_VideoOutputs(keywords)))
def video_resize(**keywords: Any) -> Any:
    return video(
        resizing={key: keywords.pop(key) for key in keywords.keys() & images.RESIZING}, **keywords
    )


@operator("decoders.video", "experimental.decoders.video")
def decode_video(
    data: Any,
    *,
    end_frame: Any = None,
    pad_mode: str = "constant",
    fill_value: Any = 0,
    **keywords: Any,
) -> Any:
    if end_frame is not None:
        span, stride = end_frame - keywords.get("start_frame", 0), keywords.get("stride", 1)
        if not isinstance(span, int):
            refuse("a clip's length cannot differ between samples; give sequence_length, or frames")
        keywords["sequence_length"] = -(-span // stride)
    mode = _pad_mode(pad_mode, fill_value) if "sequence_length" in keywords else None
    return native("decoders.video", data, pad_mode=mode, **keywords)


@operator("decoders.audio", outputs=2)
def audio(data: Any, *, sample_rate: Any = 0, quality: float = 50, **keywords: Any) -> Any:
    rate = None if isinstance(sample_rate, int | float) and sample_rate == 0 else sample_rate
    return native("decoders.audio", data, sample_rate=rate, **keywords)


@family(
    "decoders.image decoders.image_crop decoders.image_random_crop decoders.image_slice",
    keeps_sets=True,
)
def image(
    name: str,
    data: Any,
    *window: Any,
    device: str,
    output_type: int = DALIImageType.RGB,
    dtype: Any = None,
    adjust_orientation: bool = True,
    **keywords: Any,
) -> Any:
    if output_type == DALIImageType.ANY_DATA:
        refuse(
            "ANY_DATA is not supported, since the number of channels must be known; use RGB or GRAY"
        )
    is_float = dtype_name(dtype) == "float32"
    decoded = native(
        "decoders.image",
        data,
        device=device,
        adjust_orientation=adjust_orientation,
        dtype="uint16" if is_float else dtype,
        output_type="gray" if output_type == DALIImageType.GRAY else None,
    )
    if name == "decoders.image_crop":
        decoded = images.crop(decoded, **keywords)
    elif name == "decoders.image_slice":
        decoded = native("slice", decoded, *window, **keywords)
    elif name == "decoders.image_random_crop":
        decoded = native("random_area_crop", decoded, **keywords)
    elif unknown := keywords.keys() - {"seed"}:
        refuse(f"unknown argument '{min(unknown)}'")
    if output_type in (DALIImageType.BGR, DALIImageType.YCbCr):
        decoded = images.convert_colours(
            decoded, image_type=DALIImageType.RGB, output_type=output_type
        )
    return compute("$0 / 65535.0", decoded) if is_float else decoded


@operator("peek_image_shape")
def peek_image_shape(
    data: Any, *, dtype: Any = None, image_type: int = DALIImageType.RGB, **keywords: Any
) -> Any:
    shape = native("peek_image_shape", data, **keywords)
    if image_type == DALIImageType.GRAY:
        shape = native("cat", shape[:2], np.ones(1, np.int64))
    return cast(shape, dtype)


@operator("io.file.read")
def read_file(path: Any) -> Any:
    return native("read_file", native("reinterpret", path, dtype="uint8"))
