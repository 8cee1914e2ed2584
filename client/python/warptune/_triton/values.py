"""Judges the values of a Triton call: whether they can tell configurations apart, and whether two outputs agree."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from .._dtypes import find_format

POISON = 0xFF
"""The byte that fills an output before a launch, if the kernel only writes that output."""

_PIECE = 1 << 24  # Elements that are worked on at once, which bounds the temporary memory.
_SAMPLE = 1 << 16
_NEARLY_ALL = 0.9
_MASK_RATIO = 64


def default_rtol(dtype: torch.dtype) -> float:
    return found.rtol if (found := find_format(dtype)) else 0.0


def without_repeats(tensor: torch.Tensor, like: torch.Tensor | None = None) -> torch.Tensor:
    """One element of each axis along which the tensor, or `like`, is expanded."""
    strides = (tensor if like is None else like).stride()
    return tensor[tuple(slice(None) if stride else slice(1) for stride in strides)]


def _longest_axis(tensor: torch.Tensor) -> int:
    return int(tensor.shape.index(max(tensor.shape)))


def _pieces(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    if tensor.numel() <= _PIECE:
        yield tensor
    else:
        for half in tensor.chunk(2, _longest_axis(tensor)):
            yield from _pieces(half)


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    """Evenly spread elements, as doubles on the host."""
    tensor = without_repeats(tensor)
    while tensor.numel() > _SAMPLE:
        tensor = tensor[(slice(None),) * _longest_axis(tensor) + (slice(None, None, 3),)]
    return tensor.double().flatten().cpu()


def _nans_as_zero(values: torch.Tensor) -> torch.Tensor:
    return values.masked_fill(values.isnan(), 0)


def _prevailing_value(sample: torch.Tensor) -> float | None:
    """The value that nearly all elements have. A lone element counts only if it is zero."""
    if not sample.numel():
        return None
    sample = _nans_as_zero(sample)
    value = float(sample.median())
    return value if (sample == value).double().mean() >= _NEARLY_ALL and (sample.numel() > 1 or not value) else None


def is_zero(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return not any(piece.double().any() for piece in _pieces(without_repeats(value)))
    return isinstance(value, int | float) and not value


def may_hide_faults(value: Any) -> bool:
    """Whether an input is of a kind that often makes outputs constant or NaN."""
    if not isinstance(value, torch.Tensor):
        return isinstance(value, int | float) and not 0 < abs(value) < float("inf")
    sample = _sample(value)
    return _prevailing_value(sample) is not None or not (sample > 0).any() or bool(sample.isnan().any())


def is_degenerate(tensor: torch.Tensor) -> bool:
    """Whether the tensor is of nearly constant floats. Integers are never varied, since they may be indices."""
    value = _prevailing_value(_sample(tensor)) if tensor.is_floating_point() else None
    return value is not None and abs(value) < float("inf")


def has_nans(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_floating_point() and count_nans(without_repeats(tensor)))


def has_no_sign(tensor: torch.Tensor) -> bool:
    return not _nans_as_zero(_sample(tensor)).any()


def vary(tensor: torch.Tensor, seed: int, *, adds_signs: bool) -> None:
    """Replaces NaNs, and the value that prevails in a degenerate tensor, by random ones of its sign and no larger.

    Zeros and NaNs become values like the tensor's others. If it has none, they are positive unless `adds_signs`.
    """
    sample = _sample(tensor)
    value = _prevailing_value(sample) if is_degenerate(tensor) else None
    others = sample[(sample != 0) & sample.isfinite()]
    scale = value or (min(max(float(others.abs().median()), 2**-6), 1.0) if others.numel() else 1.0)
    negative_share = 0.0 if value else float((others < 0).double().mean()) if others.numel() else adds_signs / 2
    generator = torch.Generator(tensor.device).manual_seed(seed)
    for piece in _pieces(without_repeats(tensor)):
        old = piece.double()
        new = scale * torch.empty_like(old).uniform_(0.1, 1, generator=generator)
        new = new.where(torch.empty_like(old).uniform_(generator=generator) >= negative_share, -new)
        piece.copy_(new.where(old.isnan() if value is None else old.isnan() | (old == value), old))


def _as_numbers(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor.view(torch.uint8) if tensor.dtype == torch.bool else tensor).double()


def count_nans(tensor: torch.Tensor) -> int:
    return sum(int(_as_numbers(piece).isnan().sum()) for piece in _pieces(tensor))


def is_finite(tensor: torch.Tensor) -> bool:
    return all(bool(_as_numbers(piece).isfinite().all()) for piece in _pieces(tensor))


def is_informative(output: torch.Tensor, before: torch.Tensor | None, has_inputs: bool) -> bool:
    """Whether a wrong configuration would be unlikely to give this output too. `before` is None for poison."""
    poison = float(_as_numbers(torch.full((output.element_size(),), POISON, dtype=torch.uint8).view(output.dtype)))
    low, high, has_changed = float("inf"), -float("inf"), before is None
    for piece, old in zip(_pieces(output), _pieces(output if before is None else before), strict=True):
        values = _as_numbers(piece)
        counts = values.isfinite() & (values != poison) if before is None else values.isfinite()
        if not counts.any():
            continue
        low = min(low, float(values.masked_fill(~counts, float("inf")).min()))
        high = max(high, float(values.masked_fill(~counts, -float("inf")).max()))
        has_changed = has_changed or bool((counts & (values != _as_numbers(old))).any())
        if has_changed and (low < high or not has_inputs or (output.numel() == 1 and low != 0)):
            return True
    return False


def _typical_magnitude(tensor: torch.Tensor) -> float:
    """As the server's: the lower quartile of the nonzero magnitudes, without those of a mask."""
    sizes = _sample(tensor).abs()
    sizes = sizes[(sizes > 0) & sizes.isfinite()]
    while sizes.numel():
        quartile = float(sizes.quantile(0.25))
        far_below, near = sizes[sizes < quartile / _MASK_RATIO], (sizes - quartile).abs() <= quartile / _MASK_RATIO
        if not far_below.numel() or near.double().mean() <= 0.5:
            return quartile
        sizes = far_below
    return 0.0


def mismatch(actual: torch.Tensor, expected: torch.Tensor, tolerances: Mapping[str, float]) -> str:
    """Compares by the server's rule, and describes the difference. The text is empty if they agree."""
    rtol = tolerances.get("rtol", default_rtol(actual.dtype))
    atol = tolerances.get("atol", 2 * rtol * _typical_magnitude(expected))
    wrong, worst, example = 0, -1.0, ""
    for got, wanted in zip(_pieces(actual), _pieces(expected), strict=True):
        values, targets = _as_numbers(got).flatten(), _as_numbers(wanted).flatten()
        is_wrong = ~torch.isclose(values, targets, rtol, atol, equal_nan=True)
        if got.dtype == torch.int64 and not rtol and not atol:  # A double cannot hold it.
            is_wrong = (got != wanted).flatten()
        if count := int(is_wrong.sum()):
            wrong += count
            error, at = (values - targets).abs().nan_to_num(float("inf")).masked_fill(~is_wrong, -1).max(0)
            if error > worst:
                worst, target = float(error), float(targets[at])
                example = f"{float(values[at]):g} should be {target:g} within {atol + rtol * abs(target):g}"
    return f"{wrong} of {actual.numel()} elements are wrong; at worst, {example}" if wrong else ""
