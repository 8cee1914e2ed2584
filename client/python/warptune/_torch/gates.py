"""Reads the gated activation of a transformers module of experts, by running it on formulas in place of tensors."""

from collections.abc import Callable
from typing import Any, NamedTuple

_FUNCTIONS = "silu", "sigmoid", "relu", "tanh", "gelu"


class Gate(NamedTuple):
    activation: str  # An expression of `gate` and `up`.
    is_interleaved: bool


class _Formula:
    """Whatever it has no method for raises TypeError or AttributeError."""

    def __init__(self, text: str) -> None:
        self.text = text

    @staticmethod
    def _text_of(value: Any) -> str:
        if not isinstance(value, _Formula | int | float):
            raise TypeError
        return value.text if isinstance(value, _Formula) else f"({value!r})"

    def __add__(self, other: Any) -> "_Formula":
        return _Formula(f"({self.text} + {self._text_of(other)})")

    def __mul__(self, other: Any) -> "_Formula":
        return _Formula(f"({self.text} * {self._text_of(other)})")

    __radd__, __rmul__ = __add__, __mul__

    def clamp(self, min: Any = None, max: Any = None) -> "_Formula":
        text = self.text if min is None else f"max({self.text}, {self._text_of(min)})"
        return _Formula(text if max is None else f"min({text}, {self._text_of(max)})")

    @classmethod
    def __torch_function__(cls, function: Callable[..., Any], types: Any, args: Any, kwargs: Any = None) -> "_Formula":
        options = {name: value for name, value in (kwargs or {}).items() if name != "inplace" and value != "none"}
        name = function.__name__ + ("_tanh" if options == {"approximate": "tanh"} else "")
        if function.__name__ not in _FUNCTIONS or len(args) != 1 or (options and name != "gelu_tanh"):
            raise TypeError
        return _Formula(f"{name}({args[0].text})")


class _GateAndUp:
    def __init__(self) -> None:
        self.orders: set[bool] = set()

    def chunk(self, count: int, dim: int) -> tuple[_Formula, _Formula]:
        if (count, dim) != (2, -1):
            raise TypeError
        self.orders.add(False)
        return _Formula("gate"), _Formula("up")

    def __getitem__(self, index: Any) -> _Formula:
        if index not in ((..., slice(None, None, 2)), (..., slice(1, None, 2))):
            raise TypeError
        self.orders.add(True)
        return _Formula("up" if index[1].start else "gate")


def gate_of(module: Any) -> Gate | None:
    """None if the module has no gate, or one that no expression of both products states."""
    both = _GateAndUp()
    try:
        text = module._apply_gate(both).text if module.has_gate else ""
    except (TypeError, AttributeError):
        return None
    return Gate(text, both.orders.pop()) if len(both.orders) == 1 and "gate" in text and "up" in text else None
