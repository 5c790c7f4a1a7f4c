"""Keeps a loader Headrace's when Accelerate, or transformers' Trainer, rebuilds it.

`prepare` and `skip_first_batches` read a loader's attributes, wrap its batch sampler, and give all
that to PyTorch's DataLoader. There is no hook for another class. So our loaders sign one of those
attributes, `timeout`, and the name `DataLoader` in Accelerate's module is replaced by a class that
looks for the signature. Any other loader passes through unchanged.
"""

import functools
import json
import weakref
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch.utils.data

from headrace import CheckpointError
from headrace._imports import when_imported

STATE_FILE = "headrace_loaders.json"
STATE_VERSION = 1


class Rebuildable:
    """What a loader must do for this module."""

    _after_pass: Callable[[Any, int], None] | None = None  # Gets the loader, and the epoch.

    @property
    def timeout(self) -> float:
        return _Signed(vars(self).get("timeout", 0), self)

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        vars(self)["timeout"] = seconds.plain if isinstance(seconds, _Signed) else seconds

    def _for_accelerate(self, number: int, processes: int) -> "Rebuildable":
        """Returns the loader to prepare in its place. It is that accelerator's `number`th."""
        return self

    def _rebuilt(self, dataset: Any, keywords: dict[str, Any]) -> "Rebuildable":
        """Returns a loader like it, from these arguments of PyTorch's DataLoader."""
        raise NotImplementedError

    def _epoch_state(self) -> dict[str, Any]:
        """What lets the current epoch, or else the next, begin again. It has the key "epoch"."""
        raise NotImplementedError

    def _load_epoch_state(self, state: dict[str, Any]) -> None:
        raise NotImplementedError


class _Signed(float):
    plain: float
    loader: Rebuildable

    def __new__(cls, seconds: float, loader: Rebuildable) -> "_Signed":
        signed = super().__new__(cls, seconds)
        signed.plain, signed.loader = seconds, loader
        return signed

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.plain), (self.plain,)

    def __repr__(self) -> str:
        return repr(self.plain)


class _Choosing(type):
    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(timeout := keywords.get("timeout"), _Signed):
            return timeout.loader._rebuilt(arguments[0], keywords)
        return torch.utils.data.DataLoader(*arguments, **keywords)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch.utils.data.DataLoader)


class _AnyDataLoader(metaclass=_Choosing):
    """Makes a loader of ours or of PyTorch's."""


def _keep_count(prepared: "weakref.ref[Any]", loader: Any, epoch: int) -> None:
    """Accelerate counts epochs in the wrapper of each loader, but misses some.

    It misses those that were left early, and those that `skip_first_batches` gave another wrapper.
    """
    if (wrapper := prepared()) is not None:
        wrapper.iteration = epoch if wrapper.base_dataloader is loader else epoch + 1


class _Prepared:
    """The loaders of one accelerator. Its checkpoints get what they need to repeat an epoch."""

    def __init__(self, accelerator: Any) -> None:
        self.wrappers: list[weakref.ref[Any]] = []
        on_each_node = accelerator.project_configuration.save_on_each_node
        self._writes = (
            accelerator.is_local_main_process if on_each_node else accelerator.is_main_process
        )
        accelerator.register_save_state_pre_hook(self._save)
        accelerator.register_load_state_pre_hook(self._load)

    def _save(self, models: Any, weights: Any, folder: str) -> None:
        wrappers = [wrapper() for wrapper in self.wrappers]
        states = [
            None if each is None else each.base_dataloader._epoch_state() for each in wrappers
        ]
        if self._writes:
            text = json.dumps({"version": STATE_VERSION, "loaders": states})
            Path(folder, STATE_FILE).write_text(text, encoding="utf-8")

    def _load(self, models: Any, folder: str) -> None:
        path = Path(folder, STATE_FILE)
        if not path.exists():  # The checkpoint is from before the program used Headrace.
            return
        try:
            saved = json.loads(path.read_bytes())
            if saved["version"] != STATE_VERSION:
                raise ValueError(f"it has version {saved['version']}")
            for reference, state in zip(self.wrappers, saved["loaders"], strict=False):
                if state is not None and (wrapper := reference()) is not None:
                    wrapper.base_dataloader._load_epoch_state(state)
                    wrapper.iteration = state["epoch"]
        except (KeyError, TypeError, ValueError) as error:
            raise CheckpointError(f"{path}: this release cannot read it: {error!r}") from None


def _is_ours(loader: Any) -> bool:
    """By its true type, since a wrapper of Accelerate's poses as the loader within."""
    return issubclass(type(loader), Rebuildable)


def _adapt(accelerate: ModuleType) -> None:
    kind = accelerate.Accelerator
    prepare, prepare_loader = kind.prepare, kind.prepare_data_loader

    @functools.wraps(prepare_loader)
    def prepare_data_loader(self: Any, data_loader: Any, *rest: Any, **keywords: Any) -> Any:
        # Trainer wraps its train_dataset in a DataLoader, even if that is a loader already.
        if type(data_loader) is torch.utils.data.DataLoader and _is_ours(data_loader.dataset):
            data_loader = data_loader.dataset
        if not _is_ours(data_loader):
            attributes = getattr(data_loader, "__dict__", {})
            if isinstance(attributes.get("timeout"), _Signed):  # It was copied from one of ours.
                attributes["timeout"] = attributes["timeout"].plain
            return prepare_loader(self, data_loader, *rest, **keywords)
        if not hasattr(self, "_headrace"):
            self._headrace = _Prepared(self)
        own = data_loader._for_accelerate(len(self._headrace.wrappers), self.num_processes)
        wrapper = prepare_loader(self, own, *rest, **keywords)
        if _is_ours(getattr(wrapper, "base_dataloader", None)):
            self._headrace.wrappers.append(weakref.ref(wrapper))
            wrapper.base_dataloader._after_pass = functools.partial(
                _keep_count, weakref.ref(wrapper)
            )
        return wrapper

    @functools.wraps(prepare)
    def prepare_all(self: Any, *objects: Any, **keywords: Any) -> Any:
        """Accelerate passes over what is no DataLoader of PyTorch's, as a Loader is not."""
        placements = keywords.get("device_placement") or [None] * len(objects)
        ready = [
            self.prepare_data_loader(item, placement)
            if _is_ours(item) and not isinstance(item, torch.utils.data.DataLoader)
            else item
            for item, placement in zip(objects, placements, strict=False)
        ]
        return prepare(self, *ready, *objects[len(ready) :], **keywords)

    kind.prepare, kind.prepare_data_loader = prepare_all, prepare_data_loader
    accelerate.data_loader.DataLoader = _AnyDataLoader


when_imported("accelerate", _adapt)
