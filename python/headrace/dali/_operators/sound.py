"""Operators on sound and its spectra."""

import functools
from typing import Any

import numpy as np

from headrace import Node
from headrace.dali._operators.registry import (
    Peek,
    cast,
    dtype_name,
    fixed_axis,
    native,
    operator,
    refuse,
    spec,
)


@operator("audio_resample")
def audio_resample(
    sound: Any,
    *,
    scale: Any = None,
    out_length: Any = None,
    quality: float = 50,
    dtype: Any = None,
    **keywords: Any,
) -> Any:
    if spec(sound).dtype != "float32" or dtype_name(dtype) not in (None, "float32"):
        refuse("takes and gives float32; decode the sound as that")
    if scale is not None:
        keywords |= {"in_rate": 10_000, "out_rate": scale * 10_000}
    if out_length is not None:
        keywords |= {"in_rate": native("shapes", sound)[0], "out_rate": out_length}
    return native("audio_resample", sound, **keywords)


@operator("preemphasis_filter")
def preemphasis_filter(sound: Any, *, dtype: Any = None, **keywords: Any) -> Any:
    found = spec(sound)
    if len(found.shape) > 1:  # DALI takes all of its numbers as one signal.
        flat = preemphasis_filter(native("reshape", sound, shape=[-1]), dtype=dtype, **keywords)
        return native("reshape", flat, shape=native("shapes", sound), layout=found.layout)
    return cast(native("preemphasis_filter", cast(sound, "float32"), **keywords), dtype)


@operator("nonsilent_region", outputs=2)
def nonsilent_region(sound: Any, *, reference_power: Any = 0, **keywords: Any) -> Any:
    is_unset = not isinstance(reference_power, Node) and reference_power == 0
    return native(
        "nonsilent_region",
        cast(sound, "float32"),
        reference_power=None if is_unset else reference_power,
        **keywords,
    )


@operator("spectrogram")
def spectrogram(
    sound: Any,
    *,
    peek: Peek,
    window_length: int = 512,
    window_fn: Any = None,
    layout: str = "ft",
    **keywords: Any,
) -> Any:
    if len(spec(sound).shape) > 1:  # DALI allows axes of one element.
        time = int(np.argmax(peek()[0].shape))
        sound = native(
            "squeeze", sound, axes=[axis for axis in range(len(spec(sound).shape)) if axis != time]
        )
    length = int(window_length)
    if window_fn is None or not len(window_fn):  # DALI's Hann window is taken between the samples.
        window_fn = 0.5 - 0.5 * np.cos(2 * np.pi * (np.arange(length) + 0.5) / length)
    spare = int(keywords.get("nfft", length)) - length
    if spare > 0 and not keywords.get(
        "center_windows", True
    ):  # Only the window must fit the sound.
        sound = native("cat", sound, np.zeros(spare, np.float32))
        window_fn, length = [*window_fn, *[0] * spare], length + spare
    result = native("spectrogram", sound, window_length=length, window_fn=window_fn, **keywords)
    return result if layout == "ft" else native("transpose", result, perm=[1, 0])


@operator("mel_filter_bank")
def mel_filter_bank(spectrum: Any, *, peek: Peek, **keywords: Any) -> Any:
    work = functools.partial(native, "mel_filter_bank", **keywords)
    axis = int(spec(spectrum).layout == "tf")
    return _along(fixed_axis(spectrum, peek, axis), axis, work)


def _along(data: Any, axis: int, work: Any) -> Any:
    """For an operator that works along the first of two axes."""
    return (
        work(data)
        if axis == 0
        else native("transpose", work(native("transpose", data, perm=[1, 0])), perm=[1, 0])
    )


@operator("mfcc")
def mfcc(spectrum: Any, *, peek: Peek, axis: int = 0, dct_type: int = 2, **keywords: Any) -> Any:
    if dct_type != 2:
        refuse("'dct_type' must be 2")
    return _along(
        fixed_axis(spectrum, peek, axis), axis, functools.partial(native, "mfcc", **keywords)
    )


@operator("power_spectrum")
def power_spectrum(sound: Any, *, axis: int = -1, **keywords: Any) -> Any:
    order = list(range(len(spec(sound).shape)))
    order[axis], order[-1] = order[-1], order[axis]
    swap = functools.partial(native, "transpose", perm=order)
    return swap(native("power_spectrum", swap(sound), **keywords))


@operator("to_decibels")
def to_decibels(data: Any, *, reference: float = 0, **keywords: Any) -> Any:
    return native("to_decibels", data, reference=reference or None, **keywords)
