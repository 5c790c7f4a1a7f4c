"""Takes nested values apart into their leaves, and puts them together again."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

MOST_DEPTH = 32

Path = tuple[Any, ...]


class Nothing:
    """Stands for the type of None, which a pickle cannot name."""


def children_of(value: Any) -> tuple[type, dict[Any, Any]] | None:
    """The type to rebuild it as, and its items by key. Nothing if it is no container."""
    if isinstance(value, Mapping):
        return dict, dict(value)
    if isinstance(value, tuple | list):
        plain = tuple if isinstance(value, tuple) else list
        return type(value) if hasattr(value, "_fields") else plain, dict(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = dataclasses.fields(value)
        return type(value), {field.name: getattr(value, field.name) for field in fields}
    return (Nothing, {}) if value is None else None


@dataclasses.dataclass(frozen=True)
class Structure:
    """Dicts, lists, tuples, dataclasses and None, around leaves."""

    kind: type | None = None  # None for a leaf.
    children: "dict[Any, Structure]" = dataclasses.field(default_factory=dict)

    @staticmethod
    def of(value: Any, is_leaf: Callable[[Any], bool], depth: int = 0) -> "Structure":
        if is_leaf(value) or (found := children_of(value)) is None:
            return Structure()
        if depth == MOST_DEPTH:
            raise ValueError(f"values are nested deeper than the limit of {MOST_DEPTH}")
        kind, items = found
        return Structure(
            kind, {key: Structure.of(item, is_leaf, depth + 1) for key, item in items.items()}
        )

    def paths(self) -> list[Path]:
        if self.kind is None:
            return [()]
        return [(key, *rest) for key, child in self.children.items() for rest in child.paths()]

    def leaves(self, value: Any, path: Path = ()) -> Iterator[Any]:
        """Raises ValueError unless `value` has this structure."""
        if self.kind is None:
            yield value
            return
        found = children_of(value)
        if found is None or found[1].keys() != self.children.keys():
            place = "value" + "".join(f"[{key!r}]" for key in path)
            has = f"the keys {list(found[1])}" if found else f"a {type(value).__name__}"
            expected = f"the keys {list(self.children)}" if self.children else "nothing"
            raise ValueError(f"{place} has {has}, where the first one had {expected}")
        for key, child in self.children.items():
            yield from child.leaves(found[1][key], (*path, key))

    def filled(self, leaves: Iterable[Any]) -> Any:
        rest = iter(leaves)
        if self.kind is None:
            return next(rest)
        items = {key: child.filled(rest) for key, child in self.children.items()}
        if self.kind is dict:
            return items
        if self.kind is Nothing:
            return None
        if not dataclasses.is_dataclass(self.kind):
            return getattr(self.kind, "_make", self.kind)(items.values())
        # Its __post_init__ expects one sample's values.
        instance: Any = object.__new__(self.kind)
        for name, item in items.items():
            object.__setattr__(instance, name, item)
        return instance
