"""Gets the exact answers to a graph's problems, and tunes those that have none while the budget lasts."""

import contextlib
import sys
import time
import warnings
from collections.abc import Sequence
from typing import Any

import torch

from ... import _dispatch
from ..._client import Wanted
from ..._errors import DeadlineExceededError, Error, InvalidArgumentError
from ..._job import Job
from ..._launch import Launch

_LEAST_SEARCH_SECONDS, _MOST_SEARCH_SECONDS = 0.25, 30
_REDRAW_SECONDS = 0.5
_BAR_WIDTH = 20
_ANY_PROBLEM = "gemm m=1 n=1 k=1 dtype=f32"


def _show_progress(done: int, total: int, seconds: float, is_last: bool) -> None:
    """A terminal gets a bar, and a log gets only the outcome."""
    text = f"tuned {done} of {total} problems in {seconds:.0f} s"
    if sys.stderr.isatty():
        bar = "#" * (_BAR_WIDTH * done // total)
        print(f"\rwarptune: [{bar:{_BAR_WIDTH}}] {text}", end="\n" if is_last else "", file=sys.stderr, flush=True)
    elif is_last:
        print(f"warptune: {text}", file=sys.stderr, flush=True)


def _follow(job: Job, total: int, seconds: float) -> None:
    """Returns when the job has ended, or after `seconds`. A job that goes on then would disturb what is timed next."""
    start, has_ended = time.monotonic(), False
    try:
        while not has_ended and (left := start + seconds - time.monotonic()) > 0:
            _show_progress(len(job.results()), total, time.monotonic() - start, False)
            with contextlib.suppress(DeadlineExceededError):
                job.wait(min(left, _REDRAW_SECONDS))
                has_ended = True
    finally:
        if not has_ended:
            with contextlib.suppress(Error):
                job.cancel()
                job.wait(_MOST_SEARCH_SECONDS)
        _show_progress(len(job.results()), total, time.monotonic() - start, True)


def _warn(error: Error) -> None:
    warnings.warn(f"warptune leaves products to Inductor: {error}", RuntimeWarning, stacklevel=1)


class Answers:
    """The answers for one compilation, whose forward and backward graphs share a budget."""

    def __init__(self, budget: float) -> None:
        self._seconds_left = budget
        self._reasons: dict[str, str] = {}  # Why a search gave nothing. It is not tried a second time.

    def find(self, lines: Sequence[str], device: Any, share: float = 1) -> dict[str, Launch | str]:
        """Each problem's exact launch, or the reason why it has none.

        Args:
            lines: Distinct problems, in the order in which to tune them.
            device: The GPU that will run them.
            share: How much of the remaining budget they may take.
        """
        on_gpu = torch.empty(1, device=device)
        found = {line: self._look_up(line, on_gpu) for line in lines}
        missing = [line for line in lines if found[line] is None and line not in self._reasons]
        if missing and self._seconds_left > 0:
            self._tune(missing, on_gpu, share * self._seconds_left)
            found |= {line: self._look_up(line, on_gpu) for line in missing}
        out_of_time = "the budget ended before it was tuned"
        return {line: answer or self._reasons.get(line, out_of_time) for line, answer in found.items()}

    def has_server(self, device: Any) -> bool:
        return not isinstance(self._look_up(_ANY_PROBLEM, torch.empty(1, device=device)), str)

    def _look_up(self, line: str, on_gpu: Any) -> Launch | str | None:
        try:
            return _dispatch.find_launch(line, on_gpu, Wanted.EXACT)
        except Error as error:
            if not isinstance(error, InvalidArgumentError):
                _warn(error)
            return str(error)

    def _tune(self, lines: Sequence[str], on_gpu: Any, seconds: float) -> None:
        start = time.monotonic()
        # The other half is for compiling a search's first kernels, and for auditing its winner.
        each = min(max(seconds / len(lines) / 2, _LEAST_SEARCH_SECONDS), _MOST_SEARCH_SECONDS)
        try:
            _follow(_dispatch.start_tuning(lines, on_gpu, each), len(lines), seconds)
        except Error as error:
            _warn(error)
            self._reasons |= dict.fromkeys(lines, str(error))
        self._seconds_left -= time.monotonic() - start
