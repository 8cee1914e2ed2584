"""Reads an einsum spec by NumPy's rules."""

import re
import string
from collections.abc import Collection, Sequence
from typing import Any

from ._errors import InvalidArgumentError

_TERM = r"([a-zA-Z ]*(?:\.\.\.[a-zA-Z ]*)?)"
_SPEC = re.compile(f"{_TERM},{_TERM}(?:->{_TERM})?")


def spare_letters(spec: str, taken: Collection[str]) -> str:
    """Letters for the axes that the spec leaves unnamed."""
    return "".join(letter for letter in string.ascii_letters[::-1] if letter not in spec and letter not in taken)


def letters_of(spec: Any, shapes: Sequence[Sequence[int]], taken: Collection[str] = ()) -> tuple[str, str, str]:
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
    spare = spare_letters(spec, taken)[: max(unnamed)]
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


def extents_of(spec: str, letters: Sequence[str], shapes: Sequence[Sequence[int]]) -> dict[str, int]:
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
