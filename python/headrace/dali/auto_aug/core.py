"""Operations that take a magnitude, and ways to choose among them for each sample."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from headrace._control_flow import choose, converted
from headrace.dali import DataNode, fn, types


@dataclasses.dataclass(frozen=True)
class SignedBin:
    bin: Any
    random_sign: Any  # 1 negates.

    def __getitem__(self, index: int) -> "SignedBin":
        return SignedBin(
            self.bin[index] if isinstance(self.bin, DataNode) else self.bin, self.random_sign[index]
        )


def draw_below(count: int, seed: int | None, salt: int, shape: Any = None) -> Any:
    """Draws of one seed would be alike, so each use of it has a `salt`."""
    return fn.random.uniform(
        values=list(range(count)),
        dtype=types.DALIDataType.INT32,
        shape=shape,
        seed=None if seed is None else seed * 8 + salt,
    )


def signed_bin(
    magnitude_bin: Any, random_sign: Any = None, seed: int | None = None, shape: Any = None
) -> SignedBin:
    return SignedBin(
        magnitude_bin, draw_below(2, seed, 0, shape) if random_sign is None else random_sign
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Augmentation:
    op: Callable[..., Any]
    mag_range: Any = None
    randomly_negate: bool | None = None
    mag_to_param: Callable[[Any], Any] | None = None
    param_device: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or self.op.__name__)

    def augmentation(self, *changes: Any, **named: Any) -> "Augmentation":
        """A copy with other settings."""
        names = [field.name for field in dataclasses.fields(self)[1:]]
        return dataclasses.replace(self, **dict(zip(names, changes, strict=False)), **named)

    def accepts(self, keyword: str) -> bool:
        parameters = inspect.signature(self.op).parameters
        return keyword in parameters or any(
            each.kind is each.VAR_KEYWORD for each in parameters.values()
        )

    def __call__(
        self,
        data: Any,
        *,
        magnitude_bin: Any = None,
        num_magnitude_bins: int | None = None,
        **keywords: Any,
    ) -> Any:
        parameter = (
            None
            if self.mag_range is None
            else self._parameter(data, magnitude_bin, num_magnitude_bins)
        )
        return converted(self.op)(
            data, parameter, **{key: value for key, value in keywords.items() if self.accepts(key)}
        )

    def _parameter(self, data: Any, chosen: Any, count: int | None) -> Any:
        is_listed = isinstance(self.mag_range, np.ndarray)
        if chosen is None or (count is None and not is_listed):
            raise ValueError(f"{self.name} needs magnitude_bin and num_magnitude_bins")
        magnitudes = (
            self.mag_range
            if is_listed
            else np.linspace(self.mag_range[0], self.mag_range[1], count or 0, dtype=np.float32)
        )
        index = chosen.bin if isinstance(chosen, SignedBin) else chosen
        if isinstance(index, int):
            magnitudes, index = magnitudes[index : index + 1], 0
        if self.randomly_negate:
            sign = (chosen if isinstance(chosen, SignedBin) else signed_bin(chosen)).random_sign
            magnitudes, index = (
                np.concatenate([magnitudes, -magnitudes]),
                sign * len(magnitudes) + index,
            )
        table = np.array([np.array((self.mag_to_param or np.array)(each)) for each in magnitudes])
        parameter = types.Constant(table)[index]
        return (
            parameter.gpu()
            if (data.device if self.param_device == "auto" else self.param_device) == "gpu"
            else parameter
        )


@overload
def augmentation(function: Callable[..., Any], **settings: Any) -> Augmentation: ...
@overload
def augmentation(**settings: Any) -> Callable[[Callable[..., Any]], Augmentation]: ...
def augmentation(function: Callable[..., Any] | None = None, **settings: Any) -> Any:
    """Makes an Augmentation of a function of the data and of a parameter."""
    return (
        Augmentation(function, **settings)
        if function
        else functools.partial(augmentation, **settings)
    )


def select(
    ops: Sequence[Callable[..., Any]], selected_op_idx: Any, *arguments: Any, **keywords: Any
) -> Any:
    """Each sample takes the operation that its index names."""

    def among(first: int, end: int) -> Any:
        middle = (first + end) // 2
        if middle == first:
            return converted(ops[first])(*arguments, **keywords)
        return choose(
            selected_op_idx < middle, lambda: among(first, middle), lambda: among(middle, end)
        )

    return among(0, len(ops))


def check_keywords(augmentations: Sequence[Augmentation], keywords: dict[str, Any]) -> None:
    if not augmentations:
        raise ValueError("there are no augmentations to choose from")
    for key in keywords:
        if not any(each.accepts(key) for each in augmentations):
            raise TypeError(f"none of the augmentations takes '{key}'")


def without(suite: list[Augmentation], excluded: Sequence[str] | None) -> list[Augmentation]:
    names = [each.name for each in suite]
    for name in excluded or ():
        if name not in names:
            raise ValueError(f"cannot exclude {name!r}; there are {names}")
    return [each for each in suite if each.name not in (excluded or ())]


def common_keywords(shape: Any, fill_value: Any, interp_type: Any) -> dict[str, Any]:
    return {"fill_value": fill_value, "interp_type": interp_type} | (
        {} if shape is None else {"shape": shape}
    )


@dataclasses.dataclass
class Policy:
    name: str
    num_magnitude_bins: int
    # Each step is an augmentation, its chance and its magnitude's bin.
    sub_policies: Sequence[Sequence[tuple[Augmentation, float, int | None]]]

    def __post_init__(self) -> None:
        for operation, chance, magnitude in (step for steps in self.sub_policies for step in steps):
            needs_bin = operation.mag_range is not None
            if not 0 <= chance <= 1 or (
                needs_bin and magnitude not in range(self.num_magnitude_bins)
            ):
                raise ValueError(
                    f"{operation.name} cannot have the chance {chance} and the bin {magnitude}"
                )

    @property
    def augmentations(self) -> dict[str, Augmentation]:
        return {str(step[0].name): step[0] for steps in self.sub_policies for step in steps}
