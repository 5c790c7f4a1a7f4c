"""The nodes of a DALI program."""

from headrace.dali._graph import DataNode

__all__ = ["DataNode"]
