"""Headrace for PyTorch: a DataLoader in the place of PyTorch's, and pipelines as loaders."""

from headrace.torch._apply import apply
from headrace.torch._data_loader import DataLoader
from headrace.torch._loader import Loader

__all__ = ["DataLoader", "Loader", "apply"]
