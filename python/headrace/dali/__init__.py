"""NVIDIA DALI's Python API, on Headrace's engine. See docs/dali.md."""

from headrace.dali import backend, data_node, fn, math, ops, tensors, tfrecord, types
from headrace.dali._graph import NewAxis
from headrace.dali.data_node import DataNode
from headrace.dali.pipeline import Pipeline, pipeline_def

__version__ = "2.4.0"  # The release whose API this follows. Programs choose their calls by it.
newaxis = NewAxis()

__all__ = [
    "DataNode",
    "Pipeline",
    "backend",
    "data_node",
    "fn",
    "math",
    "newaxis",
    "ops",
    "pipeline_def",
    "tensors",
    "tfrecord",
    "types",
]
