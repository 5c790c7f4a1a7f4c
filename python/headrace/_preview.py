"""Shows a batch in a notebook."""

import base64
import html
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace._structure import Structure

THUMBNAIL_SIDE = 160
STRIP_FRAMES = 4
LONGEST_CAPTION = 80
CHANNEL_COUNTS = (1, 3)
LEAST_IMAGE_SIDE = 8  # Smaller arrays are more likely boxes or tables.


def _holds_samples(value: Any) -> bool:
    return hasattr(value, "__array__") or (
        isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
    )


def _plain(sample: Any) -> Any:
    if hasattr(sample, "detach"):
        sample = sample.detach().cpu()
        sample = sample.float() if sample.is_floating_point() else sample
    return np.asarray(sample) if hasattr(sample, "__array__") else sample


def _is_clip(sample: Any) -> bool:
    return isinstance(sample, np.ndarray) and sample.ndim == 4 and len(sample) > 0


def _pixels(sample: Any) -> NDArray[np.uint8] | None:
    """As HWC. Anything but uint8 is stretched over the range, which undoes a normalization."""
    if _is_clip(sample):
        places = np.unique(np.linspace(0, len(sample) - 1, STRIP_FRAMES).astype(int))
        frames = [pixels for pixels in map(_pixels, sample[places]) if pixels is not None]
        return np.concatenate(frames, axis=1) if frames else None
    if not isinstance(sample, np.ndarray) or sample.ndim not in (2, 3):
        return None
    image = sample[..., None] if sample.ndim == 2 else sample
    if image.shape[2] not in CHANNEL_COUNTS:
        image = image.transpose(1, 2, 0)
    if image.shape[2] not in CHANNEL_COUNTS or min(image.shape[:2]) < LEAST_IMAGE_SIDE:
        return None
    if image.dtype != np.uint8:
        image = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
        image = (image - image.min()) * (255 / (np.ptp(image) or 1))
    return np.broadcast_to(image.astype(np.uint8), (*image.shape[:2], 3))


def _thumbnails(images: list[NDArray[np.uint8]], side: int) -> list[bytes]:
    import headrace as hr

    @hr.pipeline(batch_size=len(images), threads=1)
    def encoded() -> hr.Node:
        image = hr.fn.external_source(images, dtype="uint8", layout="HWC")
        small: hr.Node = hr.fn.resize(image, resize_longer=side)
        return hr.fn.encoders.png(small)

    with encoded() as pipeline:
        return [file.tobytes() for batch in pipeline for file in batch]


def _caption(sample: Any) -> str:
    if not isinstance(sample, np.ndarray):
        return str(sample)[:LONGEST_CAPTION]
    return str(sample.tolist()) if sample.size <= 4 else f"{sample.dtype}{list(sample.shape)}"


class Preview:
    """A table with a row for each output and a cell for each sample. Images and clips are shown."""

    def __init__(self, batch: Any, count: int) -> None:
        structure = Structure.of(batch, _holds_samples)
        self.outputs: dict[str, list[Any]] = {}
        for path, leaf in zip(structure.paths(), structure.leaves(batch), strict=True):
            is_batched = _holds_samples(leaf) and getattr(leaf, "ndim", 1) > 0
            samples = list(leaf)[:count] if is_batched else [leaf]
            self.outputs[".".join(map(str, path)) or "output"] = list(map(_plain, samples))

    def __repr__(self) -> str:
        return "\n".join(
            f"{name}: {', '.join(map(_caption, samples))}" for name, samples in self.outputs.items()
        )

    def _repr_html_(self) -> str:
        rows = []
        for name, samples in self.outputs.items():
            images = [pixels for pixels in map(_pixels, samples) if pixels is not None]
            if samples and len(images) == len(samples):
                side = THUMBNAIL_SIDE * (STRIP_FRAMES if _is_clip(samples[0]) else 1)
                cells = [
                    f'<img src="data:image/png;base64,{base64.b64encode(file).decode()}" '
                    'style="max-width: none">'
                    for file in _thumbnails(images, side)
                ]
            else:
                cells = [html.escape(_caption(sample)) for sample in samples]
            columns = "".join(f"<td>{cell}</td>" for cell in cells)
            rows.append(f"<tr><th>{html.escape(name)}</th>{columns}</tr>")
        return f'<div style="overflow-x: auto"><table>{"".join(rows)}</table></div>'
