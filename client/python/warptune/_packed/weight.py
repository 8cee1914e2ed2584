"""A weight in the layout that the kernels read. This module does not import PyTorch."""

import dataclasses
from typing import Any


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PackedWeight:
    """What `pack` returns, and `linear` takes as its weight.

    Attributes:
        words: The codes, scales and zero points, as 32-bit integers in panels.
        keys: The sizes and the format, as a problem's line states them.
        scale: One more f32 factor for the whole weight, if the format has one.
        order: With reordered inputs, the input that each column of the codes takes.
    """

    words: Any
    keys: str
    scale: Any = None
    order: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        """Any experts, then the outputs and the inputs."""
        return *self.words.shape[:-2], *sizes_in(self.keys)

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in (self.words, self.scale, self.order) if tensor is not None)

    def to(self, device: Any) -> "PackedWeight":
        """The same weight on another device."""
        words, scale, order = (t if t is None else t.to(device=device) for t in (self.words, self.scale, self.order))
        return PackedWeight(words, self.keys, scale, order)

    def __getitem__(self, expert: int) -> "PackedWeight":
        """One expert's weight, which shares this one's memory."""
        if self.words.dim() == 2:
            raise IndexError("this weight has no axis of experts")
        words, scale, order = (t if t is None else t[expert] for t in (self.words, self.scale, self.order))
        return PackedWeight(words, self.keys, scale, order)

    def __repr__(self) -> str:
        experts = "".join(f"{count} experts of " for count in self.shape[:-2])
        return f"<PackedWeight: {experts}{self.keys} on {self.words.device}>"


def sizes_in(keys: str) -> tuple[int, int]:
    """The values of `n` and `k`, which are the first two keys."""
    n, k, _ = keys.split(maxsplit=2)
    return int(n.removeprefix("n=")), int(k.removeprefix("k="))
