"""Adapts to libraries that the program may import before or after Headrace, or never."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


class _Watcher:
    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self._name = name
        self._action = action

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == self._name else None
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # Some loaders serve a whole archive.
                self._action(module)

        loader.exec_module = execute_and_adapt
        return spec


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    if module := sys.modules.get(name):
        action(module)
    else:
        sys.meta_path.insert(0, _Watcher(name, action))
