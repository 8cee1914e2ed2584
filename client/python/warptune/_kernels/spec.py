"""Writes a spec as TOML, with the files that it names."""

import json
import numbers
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from .._errors import InvalidArgumentError

Outcome = TypeVar("Outcome")


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) or (
        type(value).__module__ == "numpy" and getattr(value, "shape", None) == () and not hasattr(value, "__len__")
    )


def word_of(value: Any) -> str:
    """A parameter's or a size's value, as its macro has it."""
    if isinstance(value, str):
        return value
    if not is_number(value):
        raise InvalidArgumentError(f"{value!r} is neither a number nor a text")
    plain = value.item() if hasattr(value, "item") else value
    return str(int(plain)) if isinstance(plain, int) else repr(float(plain))


def value_of(word: str) -> int | float | str:
    for kind in int, float:
        try:
            return kind(word)
        except ValueError:
            continue
    return word


def renamed(formulas: Any, names: Collection[str]) -> Any:
    """With an underscore after these names, except in quotes."""
    if isinstance(formulas, Mapping):
        return {key: renamed(each, names) for key, each in formulas.items()}
    if isinstance(formulas, list | tuple):
        return [renamed(each, names) for each in formulas]
    for name in names if isinstance(formulas, str) else ():
        formulas = re.sub(rf"""('[^']*'|"[^"]*")|\b{name}\b""", lambda word: word[1] or f"{word[0]}_", formulas)
    return formulas


def _toml_of(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return json.dumps(os.fspath(value), ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, bool):
        return str(value).lower()
    if is_number(value):
        return word_of(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml_of(str(key))} = {_toml_of(each)}" for key, each in value.items()) + "}"
    if isinstance(value, Iterable):
        return "[" + ", ".join(map(_toml_of, value)) + "]"
    raise InvalidArgumentError(f"a spec cannot hold {value!r}; give a number, a formula in a string, or a list of them")


def use_spec(keys: Mapping[str, Any], file: Path, sizes: Mapping[str, Any], use: Callable[[str], Outcome]) -> Outcome:
    """Writes the spec, and gives its line to `use`. An error does not speak of the file, which no user has seen."""
    file.write_text(
        "".join(f"{_toml_of(key)} = {_toml_of(value)}\n" for key, value in keys.items() if value is not None), "utf-8"
    )
    try:
        return use(" ".join([str(file), *(f"{name}={word_of(value)}" for name, value in sizes.items())]))
    except InvalidArgumentError as error:
        if (bare := re.sub(rf"^{re.escape(str(file))}: (line \d+: )?", "", str(error))) == str(error):
            raise
        raise InvalidArgumentError(bare) from None
