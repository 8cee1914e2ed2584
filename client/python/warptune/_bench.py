"""`bench`: times any functions that queue work on a GPU, and compares them."""

import json
import math
import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import c_double, c_int64
from dataclasses import dataclass
from typing import Any, Literal

from . import _native
from ._client import Client
from ._errors import InvalidArgumentError

_WARM_UP_ROUNDS, _LEAST_ROUNDS, _MOST_ROUNDS = 2, 15, 1000


@dataclass(frozen=True)
class Timing:
    """How long one call of a function keeps the GPU busy. Each median has a 95% interval."""

    time_us: float
    low_us: float
    high_us: float
    ratio: float
    """Its time over the first function's, round by round."""
    ratio_low: float
    ratio_high: float
    verdict: Literal["baseline", "faster", "slower", "too close to tell"]
    operations: int
    """The kernels, copies and memsets of a call."""
    samples_us: tuple[float, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Timings(Mapping[str, Timing]):
    """A `Timing` by each function's name. It prints as a table."""

    _by_name: Mapping[str, Timing]
    device: str
    shared: bool
    """Another process was computing on the GPU, so the times may be too long."""
    throttled: bool
    """Likewise, heat or the power supply was slowing it."""
    job: int | None
    """Where the server has kept them: the number that `warptune compare` takes."""

    def __getitem__(self, name: str) -> Timing:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        rows = [["function", "µs", "95% interval", "ratio", "95% interval", ""]]
        for name, each in self.items():
            shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name))
            times = f"{each.time_us:.2f}", f"{each.low_us:.2f} to {each.high_us:.2f}"
            ratios = f"{each.ratio:.3f}", f"{each.ratio_low:.3f} to {each.ratio_high:.3f}"
            rows.append([shown, *times, *(("", "") if each.verdict == "baseline" else ratios), each.verdict])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if 0 < n < 5 else cell.ljust(width)
                for n, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]
        lines.append(f"On {self.device}" + (f", kept as job {self.job}." if self.job else "."))
        if causes := [
            word
            for word, holds in {"shared with another process": self.shared, "throttled": self.throttled}.items()
            if holds
        ]:
            lines.append(f"The GPU was {' and '.join(causes)}, so the times may be too long.")
        return "\n".join(lines)


def _median_with_interval(samples: Sequence[float]) -> tuple[float, float, float]:
    """The interval leaves out as many from each end as it can, while it covers the true median 95% of the time."""
    ranked, count = sorted(samples), len(samples)
    trimmed, ways = 0, 1 + count
    while 40 * ways <= 2**count:
        trimmed += 1
        ways += math.comb(count, trimmed + 1)
    return statistics.median(ranked), ranked[trimmed], ranked[-1 - trimmed]


def _sample(tracer: _native.Handle, name: str, function: Callable[[], object]) -> tuple[float, int]:
    busy_us, operations = c_double(), c_int64()
    _native.call("tracer_begin_sample", tracer)
    result = function()  # It is held, so that freeing it does not count.
    try:
        _native.call("tracer_end_sample", tracer, busy_us, operations)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{name}: {error}") from None
    del result
    if not busy_us.value:
        raise InvalidArgumentError(
            f"{name} gave the GPU no work; give a function that launches something when it is called"
        )
    return busy_us.value, operations.value


def _rounds(
    tracer: _native.Handle, functions: Mapping[str, Callable[[], object]], budget: float
) -> list[dict[str, tuple[float, int]]]:
    """Each round starts with another function."""
    names, deadline = list(functions), time.monotonic() + budget
    rounds: list[dict[str, tuple[float, int]]] = []
    while len(rounds) < _WARM_UP_ROUNDS + (_MOST_ROUNDS if time.monotonic() < deadline else _LEAST_ROUNDS):
        first = len(rounds) % len(names)
        rounds.append({name: _sample(tracer, name, functions[name]) for name in names[first:] + names[:first]})
    return rounds[_WARM_UP_ROUNDS:]


def _timing_of(rounds: Sequence[Mapping[str, tuple[float, int]]], name: str, first: str, noise: float) -> Timing:
    samples = tuple(each[name][0] for each in rounds)
    ratio, low, high = _median_with_interval([each[name][0] / each[first][0] for each in rounds])
    verdict: Any = "slower" if low > 1 + noise else "faster" if high * (1 + noise) < 1 else "too close to tell"
    operations = statistics.median_low(each[name][1] for each in rounds)
    return Timing(
        *_median_with_interval(samples), ratio, low, high, "baseline" if name == first else verdict, operations, samples
    )


def _problem_lines(name: str, sizes: Mapping[str, Any], functions: Sequence[str]) -> list[str]:
    words = {"kernel": name, **sizes}
    for word in *words, *words.values(), *functions:
        if not re.fullmatch(r"[\w.+:/-]+", str(word), re.ASCII):
            raise InvalidArgumentError(f"{word!r} cannot stand in a problem's line; use letters, digits and _.+:/-")
    start = " ".join(["custom", *(f"{key}={value}" for key, value in words.items())])
    lines = [_native.text_from("parse_problem", _native.encode(f"{start} function={each}")) for each in functions]
    for key in sizes:
        if key in ("kernel", "function") or f" {key}=" not in lines[0]:
            raise InvalidArgumentError(f"{key} has another meaning in a problem's line; call that size {key}_")
    return lines


def bench(
    functions: Mapping[str, Callable[[], object]],
    *,
    name: str | None = None,
    sizes: Mapping[str, int | str] | None = None,
    budget: float = 1.0,
    noise: float = 0.02,
    client: Client | None = None,
) -> Timings:
    """Times functions in turns on the current GPU, each call on a cold L2, and compares each with the first.

    A call's time is how long any of its work runs on the GPU, on whichever stream. The host's time does not count.

    Args:
        functions: By name. They take no arguments, and are called many times.
        name: With it, the server keeps the times, as the problems `custom kernel=NAME function=...`.
        sizes: Further words for those lines, such as `dict(n=4096)`.
        budget: The seconds to spend. There are 15 to 1000 rounds, whatever it is.
        noise: A difference counts only if its whole interval lies beyond this fraction.
        client: By default, one as `Client()` gives.
    """
    if not isinstance(functions, Mapping) or not functions or not all(map(callable, functions.values())):
        raise InvalidArgumentError(
            "give a dict of functions, such as dict(mine=lambda: kernel(x), theirs=lambda: x.sum())"
        )
    if not (budget >= 0 and noise >= 0):
        raise InvalidArgumentError("budget= and noise= must be 0 or more")
    if sizes and name is None:
        raise InvalidArgumentError("sizes= belongs to times that are kept; add name=")
    lines = [] if name is None else _problem_lines(name, sizes or {}, list(functions))
    for function in functions.values():
        function()  # It may compile, tune, or make the context.

    tracer = _native.Handle("tracer")
    _native.call("tracer_new", tracer)
    try:
        rounds = _rounds(tracer, functions, budget)
        request = json.loads(_native.text_from("tracer_describe", tracer))
    finally:
        tracer.close()
    timings = {each: _timing_of(rounds, each, next(iter(functions)), noise) for each in functions}
    request["functions"] = [
        {"problem": line, "timing": {"median_us": each.time_us, "low_us": each.low_us, "high_us": each.high_us}}
        for line, each in zip(lines, timings.values(), strict=False)
    ]
    client = client or (Client() if lines else None)
    job = _native.ask("record_timings", client._handle, request)["id"] if client and lines else None
    conditions = request.get("conditions", {})
    return Timings(
        timings, request["device"]["name"], conditions.get("shared", False), conditions.get("throttled", False), job
    )
