"""Describes Python's arrays and numbers as a spec's arguments."""

import dataclasses
import math
import numbers
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._arrays.layout import dense_strides, in_elements
from .._dtypes import find_format, plain_name
from .._errors import InvalidArgumentError
from .._reference import to_numpy
from .signature import ParameterType
from .spec import is_number

RESERVED_SIZES = "kernel", "name", "count", "sm_count", "architecture", "shared_per_block"
"""A problem line has these keys of its own, so a size with such a name gets an underscore."""


def _is_array(value: Any) -> bool:
    return hasattr(value, "dtype") and hasattr(value, "shape") and not is_number(value)


def _type_of(name: str, value: Any) -> str:
    found = find_format(value.dtype)
    if not found and plain_name(value.dtype) != "bool":
        raise InvalidArgumentError(
            f"{name} is {plain_name(value.dtype)}, which warptune lacks; pass a view of plain numbers"
        )
    return found.name if found else "u8"


@dataclasses.dataclass
class Argument:
    """One of a kernel's arguments, or a field of one."""

    name: str
    keys: dict[str, Any]
    """Its keys in the spec, but for what follows from the others here."""
    array: Any = None
    number: Any = None
    fields: list["Argument"] | None = None

    @classmethod
    def of(cls, name: str, value: Any) -> "Argument":
        if not (isinstance(name, str) and name.isidentifier()):
            raise InvalidArgumentError(f"{name!r} cannot name an argument; use letters, digits and _")
        keys = dict(value) if isinstance(value, Mapping) else {"data" if _is_array(value) else "value": value}
        if "fields" in keys:
            return cls(name, keys, fields=arguments_of(keys.pop("fields")))
        if "type" in keys and not isinstance(keys["type"], str):
            keys["type"] = plain_name(keys["type"])
        if _is_array(keys.get("data")):
            return cls(name, keys, array=keys.pop("data"))
        if is_number(keys.get("value")):
            return cls(name, keys, number=keys.pop("value"))
        if not isinstance(value, Mapping):
            raise InvalidArgumentError(
                f"{name} is a {type(value).__name__}; pass an array, a number, or a dict of a spec's keys"
            )
        return cls(name, keys)

    @property
    def is_tensor(self) -> bool:
        return self.array is not None or ("tensor" not in self.keys and bool(self.keys.keys() & {"shape", "data"}))

    @property
    def is_untyped(self) -> bool:
        return self.number is not None and "type" not in self.keys and not hasattr(self.number, "dtype")

    @property
    def is_fixed(self) -> bool:
        """Whether it is a number that a launch does not take."""
        is_wide_float = (found := find_format(self.keys.get("type", ""))) and found.name in ("f32", "f64")
        return self.number is not None and not is_wide_float and "range" not in self.keys

    def settle_type(self, declared: ParameterType) -> None:
        """A plain number takes the kernel's type, and any other value must agree with it."""
        value = self.number if self.array is None else self.array
        if value is None or "type" in self.keys:
            return
        is_whole = isinstance(value, numbers.Integral)
        if self.is_untyped:
            own = declared.format or ("f32" if not is_whole else "i32" if abs(value) < 2**31 else "i64")
        else:
            own = _type_of(self.name, value)
        kinds = {own[0] in "iu", not declared.format or declared.format[0] in "iu"}
        if declared != ParameterType() and declared.is_pointer != (self.array is not None) and "box" not in self.keys:
            raise InvalidArgumentError(
                f"the kernel takes {'an array' if declared.is_pointer else 'a number'} where {self.name} stands; "
                "give the arguments in its order"
            )
        is_bytes = declared.is_pointer and declared.format in ("i8", "u8", "i16", "u16")
        if (
            declared.format
            and not is_bytes
            and declared.format != own
            and (kinds != {True} or declared.format[1:] != own[1:])
        ):
            raise InvalidArgumentError(
                f"{self.name} is {own}, and the kernel takes {declared.format} there; "
                "convert it, or state its type in a dict"
            )
        if self.is_untyped and own[0] in "iu" and not float(value).is_integer():
            raise InvalidArgumentError(f"{self.name} is {value}, and the kernel takes {own} there; pass a whole number")
        self.keys["type"] = own

    def _layout(self) -> dict[str, dict[str, int]]:
        """The sizes that give an array's shape and strides."""
        shape = tuple(self.array.shape)
        strides = (
            self.array.stride()
            if hasattr(self.array, "stride")
            else in_elements(self.name, self.array.strides, self.array.itemsize)
        )
        layout = {"shape": {f"{self.name}_{axis}": extent for axis, extent in enumerate(shape)}}
        if 0 not in shape and any(
            n > 1 and a != b for n, a, b in zip(shape, strides, dense_strides(shape), strict=True)
        ):
            layout["strides"] = {f"{self.name}_stride{axis}": stride for axis, stride in enumerate(strides)}
        return {} if "shape" in self.keys else layout

    def sizes(self) -> dict[str, int]:
        if self.array is not None:
            return {name: size for each in self._layout().values() for name, size in each.items()}
        is_size = isinstance(self.number, numbers.Integral) and "range" not in self.keys
        return {self.name + "_" * (self.name in RESERVED_SIZES): int(self.number)} if is_size else {}

    def in_spec(self, folder: Path, data_key: str) -> dict[str, Any]:
        """Saves its data in the folder, as a "sample" or as "data"."""
        import numpy

        keys: dict[str, Any] = {"name": self.name} | self.keys
        if self.fields is not None:
            keys["fields"] = [field.in_spec(folder, data_key) for field in self.fields]
        if self.number is not None:
            if not math.isfinite(
                self.number
            ):  # Formulas have no infinity or NaN, but a power that overflows gives them.
                keys["value"] = repr(float(self.number)).replace("inf", "2.0**9999").replace("nan", "2.0**9999*0")
            else:
                keys["value"] = next(iter(self.sizes()), self.number) if self.is_fixed else self.number
        if self.array is not None:
            keys = {key: list(names) for key, names in self._layout().items()} | keys
            if keys.get("access", "in") in ("in", "inout"):
                keys[data_key] = f"{self.name}.npy"
                numpy.save(folder / keys[data_key], to_numpy(self.array), allow_pickle=False)
        return keys

    def like_given(self, values: Any) -> Any:
        """A NumPy array's values in the library, on the device and in the type of the array that was given."""
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        is_own_type = self.array is not None and self.keys["type"] == _type_of(self.name, self.array)
        if torch and isinstance(self.array, torch.Tensor):
            return torch.tensor(values, dtype=self.array.dtype if is_own_type else None, device=self.array.device)
        values = values.astype(self.array.dtype) if is_own_type else values
        if cupy and isinstance(self.array, cupy.ndarray):
            with self.array.device:
                return cupy.asarray(values)
        return values


def arguments_of(given: Mapping[str, Any]) -> list[Argument]:
    if not isinstance(given, Mapping):
        raise InvalidArgumentError("the arguments must have names; give a dict of them, in the kernel's order")
    return [Argument.of(name, value) for name, value in given.items()]


def with_fields(arguments: Sequence[Argument]) -> Iterator[Argument]:
    for argument in arguments:
        yield argument
        yield from with_fields(argument.fields or ())


def check_names(option: str, names: Collection[str], tensors: Collection[str]) -> None:
    if unknown := [name for name in names if name not in tensors]:
        raise InvalidArgumentError(f"{option} names {unknown[0]!r}, and the kernel's arrays are {', '.join(tensors)}")
