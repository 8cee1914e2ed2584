"""What a launch needs of its arguments, without importing any library: addresses, layouts, streams and memory."""

import numbers
import sys
from collections.abc import Sequence
from typing import Any

from .libraries import CupyReader, TorchReader
from .reader import Borrowed, BorrowedReader, IntegerReader, NumberReader, Reader


class _Readers(dict[type, Reader]):
    def __missing__(self, kind: type) -> Reader:
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        if issubclass(kind, numbers.Real):
            self[kind] = IntegerReader() if issubclass(kind, numbers.Integral) else NumberReader()
        elif torch and issubclass(kind, torch.Tensor):
            self[kind] = TorchReader(torch)
        elif cupy and issubclass(kind, cupy.ndarray):
            self[kind] = CupyReader(cupy)
        else:
            self[kind] = FOREIGN
        return self[kind]


FOREIGN = Reader()
"""The reader of every type that is not known."""

READERS: dict[type, Reader] = _Readers({Borrowed: BorrowedReader()})
"""The reader for each type of argument."""


def are_of_one_library(arguments: Sequence[Any]) -> bool:
    """Whether the arrays among these are all PyTorch's or all CuPy's, so that one stream orders them."""
    kinds = {type(READERS[type(argument)]) for argument in arguments} - {NumberReader, IntegerReader}
    return kinds in ({TorchReader}, {CupyReader})
