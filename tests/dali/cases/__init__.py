"""Calls of each of DALI's operators. Importing them fills `CHECKS`."""

from checks import CHECKS

from cases import draws, files, geometry, images, others, sound, tensors  # noqa: F401

__all__ = ["CHECKS"]
