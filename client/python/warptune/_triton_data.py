"""The tensors of a Triton call, as the buffers that the server launches on."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future
from typing import Any

import torch

from ._errors import InvalidArgumentError
from ._triton_compile import UnsupportedError
from ._triton_ir import Accesses

Put = Callable[[int, int], str]
"""Sends the bytes at an address, and returns their key."""

_POISON = 0xFF
_ALIGNMENT = 16  # Triton specializes on it.
_TYPES = {
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
    "float8_e4m3fn": "E4M3",
    "float8_e5m2": "E5M2",
}
_TYPES |= {f"{sign}int{bits}": f"{sign.upper() or 'I'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


@dataclasses.dataclass
class _Region:
    """Memory that one tensor spans, or several that overlap."""

    start: int
    end: int
    tensors: dict[str, torch.Tensor]

    def copy(self) -> torch.Tensor:
        """Its bytes. Those before the first tensor are zero, since they may lie outside its allocation."""
        first = next(iter(self.tensors.values()))
        copy = torch.zeros(self.end - self.start, dtype=torch.uint8, device=first.device)
        for tensor in self.tensors.values():
            storage, size = tensor.untyped_storage(), _span(tensor)
            source = (
                copy.new_empty(0).set_(storage, tensor.data_ptr() - storage.data_ptr(), (size,)) if size else copy[:0]
            )
            copy[max(0, tensor.data_ptr() - self.start) :][:size] = source
        return copy

    def view(self, copy: torch.Tensor, name: str) -> torch.Tensor:
        tensor = self.tensors[name]
        offset = (tensor.data_ptr() - self.start) // tensor.element_size()
        return tensor.new_empty(0).set_(copy.untyped_storage(), offset, tensor.shape, tensor.stride())


def _span(tensor: torch.Tensor) -> int:
    last = sum((extent - 1) * stride for extent, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size()) if tensor.numel() else 0


def _send(copy: torch.Tensor, put: Put) -> str:
    """`copy` is on the host."""
    return put(copy.data_ptr(), copy.numel())


class Memory:
    """Never writes to the caller's tensors."""

    def __init__(self, arguments: Mapping[str, Any], reset_to_zero: Sequence[str]) -> None:
        if torch.cuda.is_available() and torch.cuda.is_current_stream_capturing():
            raise InvalidArgumentError("a kernel cannot be tuned while a CUDA graph is captured; call it once before")
        self._arguments, self._reset_to_zero = arguments, reset_to_zero
        self._regions: list[_Region] = []
        tensors = {name: value.detach() for name, value in arguments.items() if isinstance(value, torch.Tensor)}
        for name, tensor in sorted(tensors.items(), key=lambda item: item[1].data_ptr()):
            start = tensor.data_ptr()
            if not self._regions or start >= self._regions[-1].end:
                self._regions.append(_Region(start - start % _ALIGNMENT, start, {}))
            self._regions[-1].tensors[name] = tensor
            self._regions[-1].end = max(self._regions[-1].end, start + _span(tensor))

    def _region_of(self, name: str) -> _Region:
        return next(region for region in self._regions if name in region.tensors)

    def _first_state(self, region: _Region) -> torch.Tensor:
        copy = region.copy()
        for name in region.tensors.keys() & set(self._reset_to_zero):
            region.view(copy, name).zero_()
        return copy

    def argument(self, name: str) -> dict[str, Any]:
        """A Kernel.Argument."""
        region = self._region_of(name)
        return {"buffer": next(iter(region.tensors)), "byte_offset": region.tensors[name].data_ptr() - region.start}

    def send(self, pool: Executor, put: Put) -> list[Future[str]]:
        """The key of each region's data. The copies are made on the caller's stream."""
        return [pool.submit(_send, self._first_state(region).cpu(), put) for region in self._regions]

    def _expected(self, reference: Callable[..., Any], outputs: list[str]) -> dict[str, torch.Tensor]:
        wanted = inspect.signature(reference).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
        arguments = {name: value for name, value in self._arguments.items() if takes_all or name in wanted}
        for region in self._regions:
            copy = self._first_state(region)
            arguments |= {name: region.view(copy, name) for name in region.tensors if name in arguments}
        values = reference(**arguments)
        if isinstance(values, torch.Tensor) and len(outputs) == 1:
            return {outputs[0]: values}
        if not isinstance(values, Mapping) or not values or not values.keys() <= set(outputs):
            raise InvalidArgumentError(
                f"the kernel may write {', '.join(outputs)}; let reference return a dictionary of those"
            )
        return dict(values)

    def describe(
        self,
        keys: list[str],
        accesses: Accesses,
        restore_value: Sequence[str],
        reference: Callable[..., Any] | None,
        put: Put,
    ) -> list[dict[str, Any]]:
        """The Kernel.Buffers. One that is only written starts as poison, so old contents cannot pass for a result."""
        kept = accesses.read | set(restore_value) | set(self._reset_to_zero)
        outputs = [
            name
            for name in self._arguments
            if name in accesses.written and isinstance(self._arguments[name], torch.Tensor)
        ]
        if not outputs and accesses.read:
            raise UnsupportedError("it writes none of its arguments")
        expected = self._expected(reference, outputs) if reference and outputs else {}
        buffers = []
        for region, key in zip(self._regions, keys, strict=True):
            name, tensor = next(iter(region.tensors.items()))
            dtype = (
                _TYPES.get(str(tensor.dtype).removeprefix("torch."))
                if len({t.dtype for t in region.tensors.values()}) == 1
                else None
            )
            count = (region.end - region.start) // (tensor.element_size() if dtype else 1)
            is_written, is_kept = not outputs or region.tensors.keys() & set(outputs), region.tensors.keys() & kept
            access = "IN" if not is_written else "INOUT" if is_kept else "PARTIAL"
            buffer: dict[str, Any] = {
                "name": name,
                "dtype": f"DATA_TYPE_{dtype or 'U8'}",
                "shape": [str(count)],
                "access": f"ACCESS_{access}",
            }
            if access == "PARTIAL" and region.end - region.start == tensor.nbytes:
                buffer["access"] = "ACCESS_OUT"
            if is_written and expected and not region.tensors.keys() & expected.keys():
                buffer["is_unchecked"] = True
            if access != "PARTIAL":
                buffer["data"] = {"artifact": key}
            if names := region.tensors.keys() & expected.keys():
                copy = self._first_state(region) if is_kept else region.copy().fill_(_POISON)
                for each in names:
                    region.view(copy, each).copy_(expected[each].reshape(region.tensors[each].shape))
                buffer["expected"] = {"artifact": _send(copy.cpu(), put)}
            buffers.append(buffer)
        return buffers
