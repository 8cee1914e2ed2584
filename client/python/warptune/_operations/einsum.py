"""`einsum`, whose problem is a `contract`. Its settings are the spec, which is read by NumPy's rules."""

import re
import string
from collections.abc import Collection, Sequence
from typing import Any

from .._arrays.layout import Layout
from .._errors import InvalidArgumentError
from .._expressions import leaves_of
from .._operation import KINDS, Form, GradientRequest, Kind, Operation, View, unmerged
from . import Array, Math, apply

_TERM = r"([a-zA-Z ]*(?:\.\.\.[a-zA-Z ]*)?)"
_SPEC = re.compile(f"{_TERM},{_TERM}(?:->{_TERM})?")


def einsum(
    spec: str,
    a: Array,
    b: Array,
    /,
    *,
    epilogue: str | None = None,
    out: Array | None = None,
    dtype: Any = None,
    math: Math = None,
    **arguments: Any,
) -> Array:
    """NumPy's `einsum` of two operands, such as "bqhd,bkhd->bhqk" or "...ik,kj". Slices are used where they lie.

    The epilogue's coordinates are the output's letters; the axes of "..." have none. The other arguments are those
    of `matmul`.
    """
    result: Array = apply("einsum", spec, (a, b), None, epilogue, arguments, out, dtype, math)
    return result


def _spare_letters(spec: str, taken: Collection[str]) -> str:
    """Letters for the axes that the spec leaves unnamed."""
    return "".join(letter for letter in string.ascii_letters[::-1] if letter not in spec and letter not in taken)


def _letters_of(spec: Any, shapes: Sequence[Sequence[int]], taken: Collection[str] = ()) -> tuple[str, str, str]:
    """A letter for each axis of the two operands and of the output. Those of "..." are none of `taken`."""
    found = _SPEC.fullmatch(spec) if isinstance(spec, str) else None
    if not found:
        raise InvalidArgumentError(
            f"cannot read {spec!r}; name each axis of two operands by a letter, or several by '...': '...ik,kj->...ij'"
        )
    *terms, output = (term and term.replace(" ", "") for term in found.groups())
    unnamed = [len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes, strict=True)]
    for term, shape, count in zip(terms, shapes, unnamed, strict=True):
        if count < 0 or (count > 0 and "..." not in term):
            raise InvalidArgumentError(f"{term!r} cannot name the axes of an array of shape {tuple(shape)}")
    spare = _spare_letters(spec, taken)[: max(unnamed)]
    if len(spare) < max(unnamed):
        raise InvalidArgumentError(f"'...' stands for {max(unnamed)} axes; merge some, so that an array has 8 at most")

    named = "".join(terms).replace("...", "")
    if output is None:
        output = "..." + "".join(sorted(letter for letter in named if named.count(letter) == 1))
    if spare and "..." not in output:
        raise InvalidArgumentError(f"the output of {spec!r} has no place for the axes of '...'; add '...' to it")
    kept = output.replace("...", "")
    if len(set(kept)) < len(kept) or not set(kept) <= set(named):
        raise InvalidArgumentError(f"each letter of the output of {spec!r} must stand there once, and in an operand")
    a, b = (term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, unnamed, strict=True))
    return a, b, output.replace("...", spare)


def _extents_of(spec: str, letters: Sequence[str], shapes: Sequence[Sequence[int]]) -> dict[str, int]:
    """Each letter's extent. An extent of 1 broadcasts against the other operand, but not along a diagonal."""
    extents: dict[str, int] = {}
    for names, shape in zip(letters, shapes, strict=True):
        for letter, extent in zip(names, shape, strict=True):
            first, known = shape[names.index(letter)], extents.setdefault(letter, extent)
            if first != extent or (known != extent and known != 1 and extent != 1):
                axis = f"the letter {letter}" if letter in spec else "an axis of '...'"
                other = first if first != extent else known
                raise InvalidArgumentError(f"{axis} has the extents {other} and {extent}; they must agree")
            extents[letter] = extent if known == 1 else known
    return extents


def _form(operation: Operation, arrays: Sequence[Layout]) -> Form:
    spec, shapes = operation.settings, [array.shape for array in arrays[:2]]
    leaves = leaves_of(operation.expression or "acc")
    taken = {name for leaf in leaves for name in (leaf.name, *(leaf.coordinates or ()))}
    letters = _letters_of(spec, shapes, taken)
    extents = _extents_of(spec, letters[:2], shapes)
    a, b, d = (
        View(name, tuple(extents[letter] for letter in names), unmerged(*range(len(names))))
        for name, names in zip("abd", letters, strict=True)
    )
    if not extents:  # A problem needs a letter, so two numbers are summed over an axis of extent 1.
        unit = _spare_letters(spec, taken)[0]
        letters, extents, a, b = (unit, unit, ""), {unit: 1}, a._replace(groups=((),)), b._replace(groups=((),))
    listed = ",".join(f"{letter}:{extent}" for letter, extent in extents.items())
    return Form('contract spec="{},{}->{}" extents={}'.format(*letters, listed), (a, b), d, letters[2])


def _gradient(request: GradientRequest) -> Any:
    import torch

    position, shape, grad, other = (
        request.position,
        request.layout.shape,
        request.grad,
        request.others[1 - request.position],
    )
    shapes: Sequence[Sequence[int]] = (shape, other.shape) if position == 0 else (other.shape, shape)
    letters = _letters_of(request.operation.settings, shapes)
    mine, theirs, output = letters[position], letters[1 - position], letters[2]
    # The product itself sums over the axes along which this operand was broadcast.
    spread = [letter for letter, extent in zip(mine, shape, strict=True) if extent != 1]
    kept = "".join(letter for letter in dict.fromkeys(spread) if letter in theirs + output)
    result = request.multiply("einsum", f"{output},{theirs}->{kept}", (grad, other))
    # Letters that only this operand has are broadcast, and one that stands twice fills a diagonal.
    extents = dict(zip(kept, result.shape, strict=True))
    result = result.reshape([extents.pop(letter, 1) for letter in mine]).expand(shape)
    for axis, letter in enumerate(mine):
        if (first := mine.index(letter)) != axis:
            diagonal = torch.eye(shape[axis], dtype=torch.bool, device=grad.device)
            result = result.where(diagonal.view([n if i in (first, axis) else 1 for i, n in enumerate(shape)]), 0)
    return result


KINDS["einsum"] = Kind(_form, _gradient)
