"""The tensors that a caller gives to `pack`, with the checks whose messages name them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import torch

from .._dtypes import plain_name
from .._errors import InvalidArgumentError
from .panels import LEAST_GROUP, SCALE_TYPES

_USUAL_BLOCK = 128, 128


def _is_count(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value > 0


class Stored:
    """The first matrix that is taken settles the device and the experts."""

    def __init__(self, format: str, given: Mapping[str, Any]) -> None:
        self._format, self._left = format, {name: value for name, value in given.items() if value is not None}
        self._group_size, self._block = (self._left.pop(name, None) for name in ("group_size", "weight_block_size"))
        self._first = ""
        self.experts: tuple[int, ...] = ()
        self._device = None
        if not (self._group_size in (None, -1) or _is_count(self._group_size)):
            self.refuse(f"group_size is {self._group_size!r}; give a number of inputs, or -1 for all of them")
        is_pair = isinstance(self._block, Sequence) and len(self._block) == 2 and all(map(_is_count, self._block))
        if not (self._block is None or is_pair):
            self.refuse(f"weight_block_size is {self._block!r}; give a block's outputs and inputs, such as [128, 128]")

    def refuse(self, reason: str) -> NoReturn:
        raise InvalidArgumentError(f"cannot pack {self._format}: {reason}")

    def name_among(self, *names: str) -> str:
        """The first of these that was given, or else the first."""
        return next((name for name in names if name in self._left), names[0])

    def __contains__(self, name: str) -> bool:
        return name in self._left

    def take(self, name: str, *dtypes: Any) -> Any:
        if name not in self._left:
            self.refuse(f"{name} is missing; pass the layer's tensors by their names in the checkpoint")
        tensor = self._left.pop(name)
        if not isinstance(tensor, torch.Tensor) or tensor.is_meta:
            self.refuse(f"{name} is no PyTorch tensor with values; load it as one")
        if plain_name(tensor.dtype) == "float8_e8m0fnu":
            tensor = tensor.view(torch.uint8)
        if tensor.dtype not in dtypes:
            wanted = " or ".join(map(plain_name, dtypes))
            self.refuse(f"{name} has type {plain_name(tensor.dtype)}, and this format stores it as {wanted}")
        return tensor.detach().to(self._device or tensor.device)

    def codes(self, name: str, *dtypes: Any, axes: int = 2) -> Any:
        tensor = self.take(name, *dtypes)
        if tensor.dim() not in (axes, axes + 1) or tensor.numel() == 0:
            self.refuse(f"{name} has shape {tuple(tensor.shape)}; it needs {axes} axes, after one of experts at most")
        self._first, self._device = f"{name} of shape {tuple(tensor.shape)}", tensor.device
        self.experts = tuple(tensor.shape[:-axes])
        return tensor

    def check_shape(self, name: str, tensor: Any, *wanted: int | None) -> Any:
        """`wanted` leaves out the experts. None stands for the number of groups, where that is not yet known."""
        wanted, shape = (*self.experts, *wanted), tuple(tensor.shape)
        if (
            len(shape) != len(wanted)
            or 0 in shape
            or any(w not in (None, n) for n, w in zip(shape, wanted, strict=True))
        ):
            text = ", ".join("groups" if extent is None else str(extent) for extent in wanted)
            self.refuse(f"{name} has shape {shape}, and {self._first} needs ({text})")
        return tensor

    def matrix(self, name: str, rows: int | None, columns: int | None, *dtypes: Any) -> Any:
        return self.check_shape(name, self.take(name, *dtypes), rows, columns)

    def group_of(self, name: str, inputs: int, groups: int, stated: int | None = None) -> int:
        """The inputs that share one of the scales in `name`."""
        stated = stated or (inputs if self._group_size == -1 else self._group_size)
        power = 1 << (math.ceil(inputs / groups) - 1).bit_length()
        sizes = {stated} if stated else {inputs} if groups == 1 else {power, inputs / groups}
        fitting = [
            int(n) for n in sorted(sizes) if math.ceil(inputs / n) == groups and (groups == 1 or n % LEAST_GROUP == 0)
        ]
        if len(fitting) > 1:
            self.refuse(f"the groups of {name} may have {fitting[0]} or {fitting[1]} inputs; pass group_size=")
        if not fitting:
            size = f" of {stated}" if stated else ""
            self.refuse(
                f"{name} has {groups} groups{size} for {inputs} inputs; "
                f"the groups must cover the inputs, and have a multiple of {LEAST_GROUP} each"
            )
        return fitting[0]

    def scales(self, name: str, outputs: int, inputs: int) -> tuple[Any, tuple[int, int]]:
        """Scales for the tensor, for its outputs, for their groups or for blocks, and the size of what each scales."""
        scales = self.take(name, *SCALE_TYPES)
        if scales.dim() <= len(self.experts) + 1 and scales.shape[: len(self.experts)] == self.experts:
            scales = scales.reshape(*self.experts, -1, 1)
        rows, groups = self.check_shape(name, scales, None, None).shape[-2:]
        if rows == outputs and self._block is None:
            return scales, (1, self.group_of(name, inputs, groups))
        if rows == groups == 1 and self._block is None:
            return scales, (outputs, inputs)
        height, width = self._block or _USUAL_BLOCK
        self.check_shape(name, scales, math.ceil(outputs / height), math.ceil(inputs / width))
        return scales, (height, self.group_of(name, inputs, groups, width))

    def factor(self, name: str) -> Any:
        """A number for each expert."""
        tensor = self.take(name, torch.float32, torch.bfloat16, torch.float16)
        if tensor.numel() != math.prod(self.experts):
            self.check_shape(name, tensor)
        return tensor.to(torch.float32, copy=True).reshape(self.experts)

    def check_all_are_taken(self) -> None:
        for name in self._left:
            advice = "pass it to linear" if name == "bias" else "leave it out, or name another format"
            self.refuse(f"{name} is no part of such a weight; {advice}")
