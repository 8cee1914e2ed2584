"""Random weights as quantized checkpoints store them, with the values that they stand for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

import warptune

BLOCK = 128
_E2M1_MAGNITUDES = 0, 0.5, 1, 1.5, 2, 3, 4, 6
_FORMATS = {"u4": "compressed-tensors", "e2m1": "mxfp4", "e4m3": "fp8"}


@dataclass(frozen=True)
class Weight:
    codes: str  # As a problem's `packed`. Empty for 16 bits.
    tensors: dict[str, torch.Tensor]
    values: torch.Tensor

    @property
    def has_zeros(self) -> bool:
        return "weight_zero_point" in self.tensors

    def for_warptune(self) -> Any:
        return warptune.pack(_FORMATS[self.codes], **self.tensors) if self.codes else self.values


def _in_bytes(nibbles: torch.Tensor) -> torch.Tensor:
    return nibbles[..., ::2] | nibbles[..., 1::2] << 4


def _integers(normal: torch.Tensor, has_zeros: bool) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    groups = normal.unflatten(-1, (-1, BLOCK))
    scales = groups.abs().amax(-1, keepdim=True) / 7
    zeros = torch.randint_like(scales, -1, 2) * has_zeros
    codes = ((groups / scales).round() + zeros).clamp(-8, 7)
    tensors = {
        "weight_packed": _in_bytes((codes + 8).byte().flatten(-2)).view(torch.int32),
        "weight_scale": scales.squeeze(-1),
        "weight_shape": torch.tensor(normal.shape[-2:]),
    }
    if has_zeros:
        tensors["weight_zero_point"] = zeros.squeeze(-1).to(torch.int8)
    return tensors, ((codes - zeros) * scales).flatten(-2)


def _mxfp4(normal: torch.Tensor) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    groups, magnitudes = normal.unflatten(-1, (-1, 32)), normal.new_tensor(_E2M1_MAGNITUDES)
    exponents = (groups.abs().amax(-1, keepdim=True) / 6).log2().ceil()
    codes = torch.bucketize(groups.abs() / exponents.exp2(), (magnitudes[1:] + magnitudes[:-1]) / 2, out_int32=True)
    tensors = {"blocks": _in_bytes(codes.byte() | (groups < 0).byte() << 3), "scales": (exponents + 127).byte()[..., 0]}
    return tensors, (magnitudes[codes].copysign(groups) * exponents.exp2()).flatten(-2)


def _fp8(normal: torch.Tensor) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
    *experts, outputs, inputs = normal.shape
    blocks = *experts, math.ceil(outputs / BLOCK), math.ceil(inputs / BLOCK)
    scales = (1 + torch.rand(blocks, device=normal.device)) * normal.abs().max() / 448
    spread = scales.repeat_interleave(BLOCK, -2)[..., :outputs, :].repeat_interleave(BLOCK, -1)[..., :inputs]
    codes = (normal / spread).to(torch.float8_e4m3fn)
    return {"weight": codes, "weight_scale_inv": scales}, (codes.float() * spread).to(normal.dtype)


def random_weight(words: Mapping[str, str], shape: Sequence[int], dtype: torch.dtype, device: str) -> Weight:
    """`words` are those of a problem's line. Its groups must be the usual ones of its codes."""
    normal, codes = torch.randn(shape, dtype=dtype, device=device) / math.sqrt(shape[-1]), words.get("packed", "")
    if not codes:
        return Weight(codes, {}, normal)
    if codes == "u4":
        return Weight(codes, *_integers(normal, words.get("zeros") == "1"))
    return Weight(codes, *{"e2m1": _mxfp4, "e4m3": _fp8}[codes](normal))
