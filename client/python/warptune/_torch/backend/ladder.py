"""Runs a product with any number of rows, on launches that were all fetched beforehand.

Each rung of the ladder is the server's answer for some number of rows, and also computes fewer.
"""

import bisect
import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ... import _dispatch
from ..._arrays.layout import Layout, strides_of
from ..._client import Wanted
from ..._errors import FailedPreconditionError
from ..._launch import Launch
from ..._operation import Operation
from ..._plans import plan_of

# A rung takes as long with fewer rows, so they lie about a tile apart.
_RUNGS: Sequence[int] = (
    16,
    32,
    48,
    64,
    *range(96, 256, 32),
    *range(256, 1024, 64),
    *range(1024, 4096, 128),
    *range(4096, 8193, 256),
)
_SLICE_MULTIPLE = 16  # So many rows keep any tensor's alignment.
_LOOKUPS_AT_ONCE = 16
_LENGTHS_KEPT = 1024

Order = Callable[[list[Any]], Sequence[Any]]


def rung_for(rows: int) -> int:
    """The lowest rung that takes so many rows, or else the highest."""
    return _RUNGS[min(bisect.bisect_left(_RUNGS, rows), len(_RUNGS) - 1)]


class _Rung(NamedTuple):
    rows: int
    launch: Launch
    order: Order


class Ladder:
    """The launches of one product.

    Args:
        operation: The product.
        layouts: Those of its tensors, and then its output's.
        with_rows: The positions among those of the ones that have the rows.
        most_rows: It needs no rung beyond these.
        on_gpu: An array on the GPU that runs it.
    """

    def __init__(
        self, operation: Operation, layouts: Sequence[Layout], with_rows: Sequence[int], most_rows: int, on_gpu: Any
    ) -> None:
        def fetch(rows: int) -> _Rung:
            *arrays, out = (
                each._replace(shape=(rows, *each.shape[1:])) if position in with_rows else each
                for position, each in enumerate(layouts)
            )
            plan = plan_of(operation, arrays, out, [0] * len(layouts))
            launch = _dispatch.find_launch(plan.line, on_gpu, Wanted.ANY, libraries=False)
            assert launch
            return _Rung(rows, launch, _dispatch.order_of(operation, plan, launch))

        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
            rungs = pool.map(fetch, _RUNGS[: _RUNGS.index(rung_for(most_rows)) + 1])
        self.rungs = [rung for rung in rungs if rung.launch._takes_fewer_rows]
        if not self.rungs:
            raise FailedPreconditionError("its kernels take only fixed rows, as its operands are not aligned")
        self._row_bytes = [
            strides_of(each)[0] * each.bits // 8 * (n in with_rows) if each.shape else 0
            for n, each in enumerate(layouts)
        ]
        self._rung_with = functools.lru_cache(_LENGTHS_KEPT)(self._new_rung)

    def _new_rung(self, rows: int) -> _Rung:
        rung = self.rungs[bisect.bisect_left(self.rungs, rows, key=lambda rung: rung.rows)]
        return rung if rung.rows == rows else _Rung(rows, rung.launch._with_rows(rows), rung.order)

    def launches(self, rows: int, addresses: list[int]) -> list[tuple[Launch, Sequence[int]]]:
        """The launches that compute so many rows, with their arguments. More than the highest rung's go in slices."""
        highest = self.rungs[-1].rows
        if rows <= highest:
            rung = self._rung_with(rows)
            return [(rung.launch, rung.order(addresses))]
        even = math.ceil(rows / math.ceil(rows / highest) / _SLICE_MULTIPLE) * _SLICE_MULTIPLE
        length, found = min(even, highest), []
        for first in range(0, rows, length):
            moved = [address + first * step for address, step in zip(addresses, self._row_bytes, strict=True)]
            found += self.launches(min(length, rows - first), moved)
        return found
