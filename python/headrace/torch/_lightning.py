"""Tells when Lightning is the caller, since it has no way to say so to a loader."""

import inspect
import itertools
import traceback

PACKAGES = ("lightning.pytorch.", "pytorch_lightning.")
NEAREST_FRAMES = 12  # Enough for the constructors of subclasses, each wrapped by Lightning.


def _is_within(function: str) -> bool:
    frames = itertools.islice(traceback.walk_stack(inspect.currentframe()), NEAREST_FRAMES)
    return any(
        frame.f_code.co_name == function and frame.f_globals["__name__"].startswith(PACKAGES)
        for frame, _ in frames
    )


def is_rebuilding() -> bool:
    """It makes a loader again, with a DistributedSampler of its own."""
    return _is_within("_update_dataloader")


def is_saving() -> bool:
    """Of a loader without a length, it has then taken one batch more than it has trained on."""
    return _is_within("_state_dicts")


def is_loading() -> bool:
    """If the state is from an epoch's last batch, it goes on with the next epoch."""
    return _is_within("_load_state_dicts")
