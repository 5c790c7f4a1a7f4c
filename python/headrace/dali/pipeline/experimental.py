"""Where DALI first had the decorator with `enable_conditionals`."""

from headrace.dali.pipeline import pipeline_def

__all__ = ["pipeline_def"]
