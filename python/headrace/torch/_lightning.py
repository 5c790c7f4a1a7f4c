"""Tells when Lightning is the caller, since it has no way to say so to a loader."""

import inspect
import itertools
import traceback
from collections.abc import Iterator
from types import FrameType

PACKAGES = ("lightning.pytorch.", "pytorch_lightning.")
NEAREST_FRAMES = 20  # Enough for subclasses, whose constructors Lightning wraps too.


def _frames() -> Iterator[tuple[str, FrameType]]:
    """Those of Lightning that are near, with the names of their modules."""
    for frame, _ in itertools.islice(traceback.walk_stack(inspect.currentframe()), NEAREST_FRAMES):
        if (module := frame.f_globals.get("__name__", "")).startswith(PACKAGES):
            yield module, frame


def _is_within(function: str) -> bool:
    return any(frame.f_code.co_name == function for _, frame in _frames())


def training_epoch() -> int | None:
    """If its training loop asks for batches. It tells the epoch only to some samplers, and late."""
    for module, frame in _frames():
        if module.endswith(("fit_loop", "training_epoch_loop")) and "self" in frame.f_locals:
            return int(frame.f_locals["self"].trainer.current_epoch)
        if ".loops." in module and not module.endswith("fetchers"):
            break
    return None


def is_rebuilding() -> bool:
    """It makes a loader again, with a DistributedSampler of its own."""
    return _is_within("_update_dataloader")


def is_saving() -> bool:
    """Of a loader without a length, it has then taken one batch more than it has trained on."""
    return _is_within("_state_dicts")


def is_loading() -> bool:
    """If the state is from an epoch's last batch, it goes on with the next epoch."""
    return _is_within("_load_state_dicts")
