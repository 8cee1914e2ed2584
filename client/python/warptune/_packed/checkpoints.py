"""Reads a layer's tensors as each format of checkpoint stores them."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .._errors import InvalidArgumentError
from .panels import Quantized
from .stored import Stored

_FLOATS = torch.float16, torch.bfloat16, torch.float32
_INDICES = torch.int32, torch.int64
_E4M3 = torch.float8_e4m3fn


def _fields(words: Any, bits: int) -> Any:
    """A byte for each field of the last axis's integers, lowest bits first."""
    parts = words.flatten().view(torch.uint8).reshape(*words.shape[:-1], -1)
    return torch.stack([parts & 15, parts >> 4], -1).flatten(-2) if bits == 4 else parts


def _width(stored: Stored, name: str, words: int, count: int) -> int:
    """The bits of each of the `count` codes that so many 32-bit words hold."""
    for bits in 4, 8:
        if math.ceil(count * bits / 32) == words:
            return bits
    stored.refuse(f"{name} has {32 * words / count:.3g} bits for each of {count} values; only 4 and 8 are supported")


def _in_groups(stored: Stored, name: str, weight: Quantized) -> Quantized:
    """Sorts the inputs by the groups that the tensor `name` puts them in."""
    inputs, groups = weight.codes.size(-1), weight.scales.size(-1)
    numbers, order = stored.check_shape(name, stored.take(name, *_INDICES), inputs).sort(stable=True)
    natural = torch.arange(inputs, device=order.device)
    size = int((numbers == 0).sum()) // math.prod(stored.experts)
    if size == 0 or not bool((numbers == natural // size).all()):
        stored.refuse(f"the groups of {name} are not numbered from 0, with equally many inputs in all but the last")
    weight = weight._replace(block=(1, stored.group_of(name, inputs, groups, size)))
    if bool((order == natural).all()):
        return weight
    codes = weight.codes.gather(-1, order.unsqueeze(-2).expand_as(weight.codes))
    return weight._replace(codes=codes, order=order.int())


def _gptq(stored: Stored, zero_offset: int) -> Quantized:
    words = stored.codes("qweight", torch.int32)
    outputs = words.size(-1)
    scales = stored.matrix("scales", None, outputs, *_FLOATS)
    zeros = stored.matrix("qzeros", scales.size(-2), None, torch.int32)
    bits = _width(stored, "qzeros", zeros.size(-1), outputs)
    zero_points = (_fields(zeros, bits)[..., :outputs] + zero_offset) & (1 << bits) - 1
    weight = Quantized(f"u{bits}", _fields(words.mT, bits), scales.mT, (1, 0), zero_points.mT)
    if "g_idx" in stored:
        return _in_groups(stored, "g_idx", weight)
    return weight._replace(block=(1, stored.group_of("scales", weight.codes.size(-1), scales.size(-2))))


def _awq(stored: Stored) -> Quantized:
    def by_output(words: Any) -> Any:  # A word has its four even outputs, and then its four odd ones.
        return _fields(words, 4).unflatten(-1, (-1, 2, 4)).mT.flatten(-3).mT

    words = stored.codes("qweight", torch.int32)
    scales = stored.matrix("scales", None, 8 * words.size(-1), *_FLOATS)
    zeros = stored.matrix("qzeros", scales.size(-2), words.size(-1), torch.int32)
    group = stored.group_of("scales", words.size(-2), scales.size(-2))
    return Quantized("u4", by_output(words), scales.mT, (1, group), by_output(zeros))


def _e2m1(stored: Stored, pairs: Any, scale_name: str, *scale_types: Any) -> Quantized:
    codes = _fields(pairs, 4)
    scales = stored.take(scale_name, *scale_types)
    group = 16 if scales.dtype == _E4M3 else 32
    stored.check_shape(scale_name, scales, codes.size(-2), math.ceil(codes.size(-1) / group))
    weight = Quantized("e2m1", codes, scales, (1, group))
    if scales.dtype != _E4M3:
        return weight
    if "weight_global_scale" in stored:
        return weight._replace(scale=1 / stored.factor("weight_global_scale"))
    return weight._replace(scale=stored.factor("weight_scale_2"))


def _mxfp4(stored: Stored) -> Quantized:
    blocks = stored.codes("blocks", torch.uint8, axes=3)
    stored.check_shape("blocks", blocks, *blocks.shape[-3:-1], 16)
    return _e2m1(stored, blocks.flatten(-2), "scales", torch.uint8)


def _nvfp4(stored: Stored) -> Quantized:
    return _e2m1(stored, stored.codes(stored.name_among("weight", "weight_packed"), torch.uint8), "weight_scale", _E4M3)


def _e4m3(stored: Stored, codes: Any) -> Quantized:
    scales, block = stored.scales(stored.name_among("weight_scale_inv", "weight_scale"), *codes.shape[-2:])
    return Quantized("e4m3", codes.view(torch.uint8), scales, block)


def _signed_integers(stored: Stored, codes: Any, bits: int) -> Quantized:
    """compressed-tensors adds half their range to its integers as it packs them into words."""
    outputs, inputs = codes.shape[-2:]
    if "weight_g_idx" in stored:
        scales, block = stored.matrix("weight_scale", outputs, None, *_FLOATS), (1, 0)
    else:
        scales, block = stored.scales("weight_scale", outputs, inputs)
    weight = Quantized(f"u{bits}", codes, scales, block)
    if "weight_zero_point" in stored:
        zeros, (rows, groups) = stored.take("weight_zero_point", torch.int32, torch.int8), scales.shape[-2:]
        if zeros.dtype == torch.int32:
            stored.check_shape("weight_zero_point", zeros, math.ceil(rows * bits / 32), groups)
            zeros = _fields(zeros.mT, bits)[..., :rows].mT
        else:
            zeros = zeros.reshape(scales.shape) if zeros.dim() < scales.dim() and groups == 1 else zeros
            zeros = stored.check_shape("weight_zero_point", zeros, rows, groups).view(torch.uint8) + (1 << bits - 1)
        weight = weight._replace(zero_points=zeros)
    return _in_groups(stored, "weight_g_idx", weight) if "weight_g_idx" in stored else weight


def _compressed_tensors(stored: Stored) -> Quantized:
    if stored.name_among("weight_packed", "weight") == "weight":
        codes = stored.codes("weight", torch.int8, _E4M3)
        return (
            _e4m3(stored, codes) if codes.dtype == _E4M3 else _signed_integers(stored, codes.view(torch.uint8) + 128, 8)
        )
    words = stored.codes("weight_packed", torch.int32, torch.uint8)
    if words.dtype == torch.uint8:
        return _e2m1(stored, words, "weight_scale", _E4M3, torch.uint8)
    shape = stored.take("weight_shape", *_INDICES).flatten().tolist()
    if len(shape) < 2 or min(shape) < 1 or shape[-2] != words.size(-2):
        stored.refuse(f"weight_shape is {shape}, and weight_packed has {words.size(-2)} outputs; they must agree")
    bits = _width(stored, "weight_packed", words.size(-1), shape[-1])
    return _signed_integers(stored, _fields(words, bits)[..., : shape[-1]], bits)


_READERS: dict[str, Callable[[Stored], Quantized]] = {
    "gptq": functools.partial(_gptq, zero_offset=1),
    "gptq_v2": functools.partial(_gptq, zero_offset=0),
    "awq": _awq,
    "compressed-tensors": _compressed_tensors,
    "fp8": lambda stored: _e4m3(stored, stored.codes("weight", _E4M3)),
    "mxfp4": _mxfp4,
    "nvfp4": _nvfp4,
}


def read(format: str, tensors: Mapping[str, Any]) -> Quantized:
    if format not in _READERS:
        raise InvalidArgumentError(f"cannot pack the format {format!r}; use one of {', '.join(_READERS)}")
    stored = Stored(format, tensors)
    weight = _READERS[format](stored)
    stored.check_all_are_taken()
    return weight
