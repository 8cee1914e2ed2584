"""Holds a packed weight against its checkpoint. It decodes both one weight at a time, by their formats' formulas.

It shares no code with packing. The server checks the kernels on the packed layout, so this is the link between that
layout and the checkpoint's.
"""

from collections.abc import Mapping
from typing import Any

import torch

from .._errors import Error
from .weight import PackedWeight

_PLACES = 4096
_E4M3 = torch.float8_e4m3fn
_SCALE_TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "e4m3": _E4M3, "e8m0": torch.uint8}


def _e2m1(code: Any) -> Any:
    sign, exponent, fraction = code >> 3, code >> 1 & 3, code & 1
    quarters = torch.where(exponent == 0, 2 * fraction, (2 + fraction) << exponent)
    return quarters.float() / 4 * (1 - 2 * sign.float())


def _number(stored: Any) -> Any:
    """A float of any type as f32. A byte is an exponent."""
    is_exponent = stored.itemsize == 1 and stored.dtype != _E4M3
    return torch.exp2(stored.view(torch.uint8).float() - 127) if is_exponent else stored.float()


def packed_values(words: Any, keys: Mapping[str, str], inputs: int, place: tuple[Any, ...]) -> Any:
    """The weights at a place, which is indices of any experts, of outputs and of inputs. `keys` name the format."""
    *expert, output, column = place
    bits, is_shared = 4 if keys["packed"] in ("u4", "e2m1") else 8, "x" in keys["group"]
    group = 128 if is_shared else int(keys["group"])
    panels = words.view(torch.uint8).unflatten(-1, (-(-inputs // 128), -1))
    row, half, within = output % 8, output % 16 // 8, column % 128

    def byte(offset: Any) -> Any:
        index = *expert, output // 16, column // 128, offset
        return panels[index]

    piece, eight, lane = within // (128 // bits), within % (128 // bits) // 8, 4 * row + within % 8 // 2
    if bits == 4:
        word, field = 128 * (piece // 2) + 4 * lane + 2 * (piece % 2) + half, 4 * (within % 2) + eight
    else:
        word, field = 256 * half + 128 * (piece // 4) + 4 * (lane ^ lane // 8) + piece % 4, 2 * eight + within % 2
    code = (byte(4 * word + field * bits // 8) >> field * bits % 8 & 2**bits - 1).byte()

    number, dtype = 0 * within if is_shared else 16 * (within // group) + 2 * row + half, _SCALE_TYPES[keys["scales"]]
    stored = [byte(256 * bits + number * dtype.itemsize + each) for each in range(dtype.itemsize)]
    scale = _number(torch.stack(stored, -1).view(dtype)[..., 0])
    if keys["packed"] in ("e2m1", "e4m3"):
        return (_e2m1(code) if bits == 4 else code.view(_E4M3).float()) * scale
    zero = byte(256 * bits + 2048 // group * dtype.itemsize + number) if "zeros" in keys else 2**bits // 2
    return (code.float() - zero) * scale


class _Checkpoint:
    """A layer's tensors, which `pack` has accepted, and a place in its weight."""

    def __init__(self, tensors: Mapping[str, Any], weight: PackedWeight, place: tuple[Any, ...]) -> None:
        self._tensors = {
            name: each.detach().to(weight.words.device)
            for name, each in tensors.items()
            if isinstance(each, torch.Tensor)
        }
        *self._experts, self._outputs, self._inputs = weight.shape
        *self._expert, self._output, self._input = place

    def _named(self, *names: str) -> Any:
        return next((self._tensors[name] for name in names if name in self._tensors), None)

    def _at(self, tensor: Any, *indices: Any) -> Any:
        as_bytes = tensor.view(torch.uint8) if tensor.itemsize == 1 else tensor  # Not every 8-bit type can be indexed.
        index = *self._expert, *indices
        return as_bytes[index].view(tensor.dtype)

    def _by_block(self, tensor: Any, row: Any, group: Any) -> Any:
        is_matrix = tensor.dim() == len(self._experts) + 2
        return self._at(tensor if is_matrix else tensor.reshape(*self._experts, -1, 1), row, group)

    def values(self, format: str, block: tuple[int, int]) -> Any:
        """`block` is the outputs and the inputs that share a scale."""
        groups = self._named("g_idx", "weight_g_idx")
        group = self._input // block[1] if groups is None else self._at(groups, self._input)
        if format in ("gptq", "gptq_v2", "awq"):
            codes = self._awq(group) if format == "awq" else self._gptq(group, format == "gptq")
            return codes * self._at(self._tensors["scales"], group, self._output).float()

        row, codes = self._output // block[0], self._named("weight_packed", "weight", "blocks")
        scale = _number(self._by_block(self._named("weight_scale_inv", "weight_scale", "scales"), row, group))
        if codes.dtype == torch.uint8:
            pair = self._input // 2
            byte = self._at(codes, self._output, *((pair // 16, pair % 16) if format == "mxfp4" else (pair,)))
            factor, divisor = self._named("weight_scale_2"), self._named("weight_global_scale")
            values = _e2m1(byte >> self._input % 2 * 4 & 15) * scale
            if factor is None and divisor is None:
                return values
            return values * (1 / divisor.float() if factor is None else factor.float()).reshape(*self._experts, 1)
        if codes.dtype == _E4M3:
            return self._at(codes, self._output, self._input).float() * scale
        return self._signed_integers(codes, row, group) * scale

    def _gptq(self, group: Any, stores_zeros_less_one: bool) -> Any:
        words, output, column = self._tensors["qweight"], self._output, self._input
        count = self._inputs // words.size(-2)
        bits = 32 // count
        code = self._at(words, column // count, output) >> column % count * bits
        zero = self._at(self._tensors["qzeros"], group, output // count) >> output % count * bits
        return code % 2**bits - (zero + stores_zeros_less_one) % 2**bits

    def _awq(self, group: Any) -> Any:
        word, shift = self._output // 8, 16 * (self._output % 2) + 4 * (self._output % 8 // 2)
        code = self._at(self._tensors["qweight"], self._input, word) >> shift
        return code % 16 - (self._at(self._tensors["qzeros"], group, word) >> shift) % 16

    def _signed_integers(self, codes: Any, row: Any, group: Any) -> Any:
        bits = 4 if codes.dtype == torch.int32 and codes.size(-1) == -(-self._inputs // 8) else 8

        def signed(word: Any, number: Any) -> Any:
            return (word >> number * bits % 32) % 2**bits - 2**bits // 2

        if codes.dtype == torch.int32:
            code = signed(self._at(codes, self._output, self._input * bits // 32), self._input)
        else:
            code = self._at(codes, self._output, self._input).int()
        zeros = self._named("weight_zero_point")
        if zeros is None:
            return code
        if zeros.dtype == torch.int32:
            return code - signed(self._at(zeros, row * bits // 32, group), row)
        return code - self._by_block(zeros, row, group)


def _sample(weight: PackedWeight) -> tuple[Any, ...]:
    """The same outputs and inputs of each expert. Half lie at the end, where panels and groups are partial."""
    *experts, outputs, inputs = weight.shape
    device = weight.words.device
    draws = torch.randint(2**31, (2, _PLACES), generator=torch.Generator(device).manual_seed(0), device=device)
    turn = torch.arange(_PLACES, device=device)
    output = outputs - 1 - draws[0] % torch.where(turn % 2 == 0, outputs, min(outputs, 16))
    column = inputs - 1 - draws[1] % torch.where(turn % 4 < 2, inputs, min(inputs, 128))
    return *(torch.arange(count, device=device)[:, None] for count in experts), output, column


def check(weight: PackedWeight, format: str, tensors: Mapping[str, Any], block: tuple[int, int]) -> None:
    """Raises unless a sample of the packed weights equals the checkpoint's exactly."""
    *expert, output, column = place = _sample(weight)
    keys = dict(word.split("=") for word in weight.keys.split())
    found = packed_values(weight.words, keys, weight.shape[-1], place)
    if weight.scale is not None:
        found = found * weight.scale[..., None]
    if weight.order is not None:
        index = *expert, column
        column = weight.order[index]
    wanted = _Checkpoint(tensors, weight, (*expert, output, column)).values(format, block)
    if wrong := int((~found.isclose(wanted, rtol=0, atol=0, equal_nan=True)).sum()):
        raise Error(
            f"packing {format} changed {wrong} of {found.numel()} sampled weights of {weight}; "
            "this is a fault of warptune, so please report it"
        )
