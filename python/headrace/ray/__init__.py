"""Headrace's nodes on a Ray cluster."""

from headrace.ray._nodes import Nodes, nodes

__all__ = ["Nodes", "nodes"]
