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
from .spec import is_number, renamed

RESERVED_SIZES = "kernel", "name", "count", "sm_count", "architecture", "shared_per_block"
"""A problem line has these keys of its own, so a size with such a name gets an underscore."""

_LAUNCH_OPTIONS = "stream", "workspace"
_FORMULAS = "value", "shape", "strides", "box", "swizzle", "promotion", "scratch", "reference"


def _is_array(value: Any) -> bool:
    return hasattr(value, "dtype") and hasattr(value, "shape") and not is_number(value)


def _type_of(name: str, value: Any) -> str:
    found = find_format(value.dtype)
    if not found and plain_name(value.dtype) != "bool":
        raise InvalidArgumentError(
            f"{name} is {plain_name(value.dtype)}, which warptune lacks; pass a view of plain numbers"
        )
    return found.name if found else "u8"


def _is_integer(type_name: Any) -> bool:
    return bool((found := find_format(type_name)) and found.name[0] in "iu")


def _may_point_to(declared: str, own: str) -> bool:
    """Signs do not matter, bytes and shorts may stand for anything, and NumPy holds a bf16's bits in a short."""
    has_same_bits = _is_integer(own) and (_is_integer(declared) or own[1:] == "16") and declared.endswith(own[1:])
    return declared in (own, "i8", "u8", "i16", "u16") or has_same_bits


@dataclasses.dataclass
class Argument:
    """One of a kernel's arguments, or a field of one."""

    name: str
    keys: dict[str, Any]
    """Its keys in the spec, but for what follows from the others here."""
    array: Any = None
    number: Any = None
    fields: list["Argument"] | None = None
    values: Any = None
    """The array's elements as the search gets them, on the host. None for an output that starts with none."""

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
    def is_output(self) -> bool:
        return bool(self.keys.get("access", "in") != "in")

    @property
    def is_untyped(self) -> bool:
        is_plain = "value" in self.keys or (self.number is not None and not hasattr(self.number, "dtype"))
        return is_plain and "type" not in self.keys

    @property
    def is_fixed(self) -> bool:
        """Whether it is a number that a launch does not take."""
        if self.number is None or "range" in self.keys:
            return False
        found = find_format(self.keys.get("type", ""))
        return not (found and found.name in ("f32", "f64") and math.isfinite(self.number))

    @property
    def is_constant(self) -> bool:
        """Whether its values are several, and all the same."""
        if self.values is None or self.values.size < 2:
            return False
        first = self.values.flat[0]
        return bool((self.values == first if first == first else self.values != self.values).all())

    def settle_type(self, declared: ParameterType) -> None:
        """A number takes the kernel's type, and an array must have it."""
        is_number_given = self.number is not None or "value" in self.keys
        is_address = self.is_tensor and "box" not in self.keys
        if declared.is_table:
            raise InvalidArgumentError(
                f"the kernel takes a table of pointers where {self.name} stands, and the search runs on copies; "
                "let it take one array and offsets"
            )
        if is_number_given if declared.is_pointer else is_address and declared.format:
            raise InvalidArgumentError(
                f"the kernel takes {'an array' if declared.is_pointer else 'a number'} where {self.name} stands; "
                "give the arguments in its order"
            )
        if "type" not in self.keys and self.array is not None:
            self.keys["type"] = own = _type_of(self.name, self.array)
            if declared.format and not _may_point_to(declared.format, own):
                raise InvalidArgumentError(
                    f"{self.name} is {own}, and the kernel takes {declared.format} there; "
                    "convert it, or state its type in a dict"
                )
        elif "type" not in self.keys and (is_number_given or is_address) and declared.format:
            self.keys["type"] = declared.format
        if self.number is not None:
            self._settle_number()
        if self.name in _LAUNCH_OPTIONS and (self.is_tensor or (self.number is not None and not self.is_fixed)):
            raise InvalidArgumentError(
                f"a launch has an option {self.name}= of its own; give the argument another name"
            )

    def _settle_number(self) -> None:
        if self.is_untyped:
            is_whole = isinstance(self.number, numbers.Integral)
            self.keys["type"] = "f32" if not is_whole else "i32" if -(2**31) <= self.number < 2**31 else "i64"
        elif "type" not in self.keys:
            self.keys["type"] = _type_of(self.name, self.number)
        if not (found := find_format(self.keys["type"])):
            return
        if not _is_integer(found.name):
            self.number = float(self.number)
            return
        least = 0 if found.name[0] == "u" else -(2 ** (found.bits - 1))
        if not (math.isfinite(self.number) and least <= int(self.number) < least + 2**found.bits) or (
            int(self.number) != self.number
        ):
            raise InvalidArgumentError(
                f"{self.name} is {self.number}, and the kernel takes {found.name} there; pass a whole number that fits"
            )
        self.number = int(self.number)

    def load_values(self) -> None:
        if self.array is not None and self.keys.get("access", "in") in ("in", "inout"):
            self.values = to_numpy(self.array)

    def vary(self, seed: int) -> None:
        """Replaces constant floats by random ones of their sign, and no larger."""
        import numpy

        scale = float(numpy.nan_to_num(self.values.flat[0])) or 1.0
        self.values = (scale * numpy.random.default_rng(seed).uniform(0.1, 1, self.values.shape)).astype(
            self.values.dtype
        )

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
        # A whole float counts until the kernel's types are known, since `defines` may use it.
        if self.number is None or "range" in self.keys or not (abs(self.number) < 2**63 and self.number % 1 == 0):
            return {}
        if isinstance(self.number, float) and "type" in self.keys:
            return {}
        return {self.name + "_" * (self.name in RESERVED_SIZES): int(self.number)}

    def _value_in_spec(self) -> Any:
        if not math.isfinite(self.number):  # Formulas have no infinity or NaN, but a power that overflows gives them.
            return repr(float(self.number)).replace("inf", "2.0**9999").replace("nan", "2.0**9999*0")
        if not self.is_fixed:
            return self.number
        if isinstance(self.number, int) and self.number >= 2**63:
            return str(self.number - 2**64)  # The same bits.
        return next(iter(self.sizes()), self.number)

    def in_spec(self, folder: Path, data_key: str, reserved: Collection[str]) -> dict[str, Any]:
        """Saves its values in the folder, as a "sample" or as "data". The `reserved` sizes get their underscore."""
        import numpy

        keys: dict[str, Any] = {"name": self.name}
        keys |= {key: renamed(each, reserved) if key in _FORMULAS else each for key, each in self.keys.items()}
        if self.fields is not None:
            keys["fields"] = [field.in_spec(folder, data_key, reserved) for field in self.fields]
        if self.number is not None:
            keys["value"] = self._value_in_spec()
        if self.array is not None:
            keys = {key: list(names) for key, names in self._layout().items()} | keys
        if self.values is not None:
            keys[data_key] = f"{self.name}.npy"
            numpy.save(folder / keys[data_key], self.values, allow_pickle=False)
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


def check_distinct(names: Sequence[str]) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise InvalidArgumentError(f"two arguments, fields or sizes are named {twice[0]}; rename one")


def check_names(option: str, names: Collection[str], tensors: Collection[str]) -> None:
    if unknown := [name for name in names if name not in tensors]:
        raise InvalidArgumentError(f"{option} names {unknown[0]!r}, and the kernel's arrays are {', '.join(tensors)}")
