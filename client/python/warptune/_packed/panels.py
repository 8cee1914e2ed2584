"""Lays a quantized weight out in panels of 16 outputs by 128 inputs, as docs/quantization.md describes them."""

import math
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from .weight import PackedWeight

_OUTPUTS, _INPUTS = 16, 128
_ALIGNMENT = 32

LEAST_GROUP = 16
SCALE_TYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float8_e4m3fn: "e4m3",
    torch.uint8: "e8m0",
}


class Quantized(NamedTuple):
    """A weight whose values are `(code - zero point) * scale`. Its tensors may have a leading axis of experts."""

    format: str  # That of the codes: u4, u8, e2m1 or e4m3.
    codes: Any  # A byte for each output and input.
    scales: Any  # One for each block.
    block: tuple[int, int]  # Its outputs and inputs. The last of each axis may be partial.
    zero_points: Any = None  # Bytes, like the scales. None means the middle of the codes' range.
    scale: Any = None  # These two are as in `PackedWeight`.
    order: Any = None


def _of_codes(codes: Any, has_nibbles: bool) -> Any:
    """The codes' bytes, by expert, strip and panel."""
    experts, outputs, inputs = codes.shape
    codes = functional.pad(codes, (0, -inputs % _INPUTS, 0, -outputs % _OUTPUTS))
    strips, panels = codes.size(1) // _OUTPUTS, codes.size(2) // _INPUTS
    # An output is (half, row), and an input is (chunk, piece, eight, pair, element). A lane is (row, pair).
    codes = codes.reshape(experts * strips, 2, 8, panels, 2, *((2, 4) if has_nibbles else (4, 2)), 4, 2)
    if has_nibbles:
        codes = codes.permute(0, 3, 4, 2, 7, 5, 1, 8, 6).reshape(experts, strips, panels, -1)
        return codes[..., ::2] | codes[..., 1::2] << 4
    by_lane = codes.permute(0, 3, 1, 4, 2, 7, 5, 6, 8).reshape(-1, 32, 16).view(torch.int64)
    lanes = torch.arange(32, device=codes.device)
    return by_lane[:, lanes ^ lanes // 8].view(torch.uint8).reshape(experts, strips, panels, -1)


def _of_blocks(values: Any, weight: Quantized, group: int, is_shared: bool) -> Any:
    """The bytes of the scales or the zero points. The padding repeats the last one, and so is finite."""
    outputs, inputs = weight.codes.shape[-2:]
    strips, panels, experts = math.ceil(outputs / _OUTPUTS), math.ceil(inputs / _INPUTS), len(values)
    rows = torch.arange(0, strips * _OUTPUTS, _OUTPUTS if is_shared else 1, device=values.device) // weight.block[0]
    columns = torch.arange(0, panels * _INPUTS, group, device=values.device) // weight.block[1]
    values = values.unsqueeze(-1).flatten().view(torch.uint8).reshape(*values.shape, -1)
    values = values[:, rows.clamp(max=values.size(1) - 1)][:, :, columns.clamp(max=values.size(2) - 1)]
    if not is_shared:
        values = values.reshape(experts, strips, 2, 8, panels, _INPUTS // group, -1).permute(0, 1, 4, 5, 3, 2, 6)
    return values.reshape(experts, strips, panels, -1)


def in_panels(weight: Quantized) -> PackedWeight:
    *experts, outputs, inputs = weight.codes.shape
    has_nibbles, zero_points = weight.format in ("u4", "e2m1"), weight.zero_points
    if zero_points is not None and bool((zero_points == (8 if has_nibbles else 128)).all()):
        zero_points = None
    group = _INPUTS if weight.scales.size(-1) == 1 else math.gcd(weight.block[1], _INPUTS)
    has_tall_blocks = weight.block[0] % _OUTPUTS == 0 or weight.scales.size(-2) == 1
    is_shared = has_tall_blocks and group == _INPUTS and zero_points is None

    def by_expert(tensor: Any) -> Any:
        return tensor.reshape(-1, *tensor.shape[-2:])

    parts = [_of_codes(by_expert(weight.codes), has_nibbles)]
    parts += [_of_blocks(by_expert(t), weight, group, is_shared) for t in (weight.scales, zero_points) if t is not None]
    parts.append(parts[0].new_zeros(*parts[0].shape[:-1], -sum(part.size(-1) for part in parts) % _ALIGNMENT))
    words = torch.cat(parts, -1).view(torch.int32).reshape(*experts, parts[0].size(1), -1)
    keys = f"n={outputs} k={inputs} packed={weight.format} group={'16x' if is_shared else ''}{group}"
    keys += f" scales={SCALE_TYPES[weight.scales.dtype]}{'' if zero_points is None else ' zeros=1'}"
    return PackedWeight(words, keys, weight.scale, weight.order)
