"""The problem under which a Triton call's winner is stored."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_MOST_WORD_LENGTH = 40
# A problem line has these keys of its own, so an argument with such a name gets an underscore.
_RESERVED: tuple[str, ...] = ("kernel", "name", "count", "objective", "types", "configs", "zero")
_RESERVED += ("sm_count", "architecture", "shared_per_block")


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _word(value: object) -> str:
    """A value as a problem line can hold it."""
    text = str(value).removeprefix("torch.")
    return text if re.fullmatch(rf"[\w.+-]{{1,{_MOST_WORD_LENGTH}}}", text, re.ASCII) else "x" + sha256(text)[:12]


def problem_of(
    kernel: str, keys: Sequence[str], named: Mapping[str, Any], configs: Iterable[str], zeros: Sequence[str]
) -> dict[str, Any]:
    """The API's Custom message, without its definition. `named` holds the kernel's arguments."""
    sizes = {name + "_" * (name in _RESERVED): _word(named[name]) for name in keys if name in named}
    types = [str(value.dtype).removeprefix("torch.") for value in named.values() if hasattr(value, "dtype")]
    sizes["types"] = _word("+".join(types if len(set(types)) > 1 else types[:1]) or "none")
    sizes["configs"] = "x" + sha256(" ".join(sorted(configs)))[:8]
    if zeros:
        sizes["zero"] = _word("+".join(zeros))
    return {"kernel": kernel, "sizes": sizes}
