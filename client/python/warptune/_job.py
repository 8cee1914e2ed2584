"""A search on the server, and its results."""

import contextlib
import json
import math
import time
from ctypes import c_bool, c_int64
from dataclasses import dataclass
from typing import Any

from . import _native
from ._errors import DeadlineExceededError, Error

# Python handles signals only between native calls, so this is how long Ctrl-C can take.
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Measurement:
    """One candidate's median time, and a 95% interval for it."""

    family: str
    config: str
    time_us: float
    low_us: float
    high_us: float
    joules: float | None = None
    """Measured only where energy is the objective."""
    audited_launches: int = 0
    """How many launches its audit verified. 0 if it had none."""


@dataclass(frozen=True)
class Result:
    """The outcome of one problem's search."""

    problem: str
    name: str
    device: str
    own: Measurement | None
    """The fastest of warptune's own kernels."""
    library: Measurement | None
    """The library's fastest. The faster of the two is served."""
    tie: bool
    """The runner-up is too close to the winner to tell."""
    tried: int
    failed: int
    reference: str = ""
    """What a custom kernel's outputs were compared with: "expression", "problem", "kernel", "function" or "data".

    Otherwise it is unchecked: "majority" means only that most configurations agree, "first" that an older release
    compared them with the first that ran, and "none" that nothing was compared.
    """
    limit_us: float | None = None
    """The problem's time at the device's arithmetic peak and memory bandwidth, if they are known."""
    id: int = 0
    """Its number in the server's database."""


def _measurement_of(trial: dict[str, Any] | None) -> Measurement | None:
    if not trial or not trial["timing"]:
        return None
    candidate, timing = trial["candidate"], trial["timing"]
    return Measurement(
        candidate["family"],
        candidate["config"],
        timing["median_us"],
        timing["low_us"],
        timing["high_us"],
        trial["joules"],
        trial["audited_launches"],
    )


def _result_of(result: dict[str, Any]) -> Result:
    keys = "problem", "name", "device", "tie", "tried", "failed", "reference", "limit_us", "id"
    plain = {key: result[key] for key in keys}
    return Result(own=_measurement_of(result["own"]), library=_measurement_of(result["library"]), **plain)


def trials_of(client: _native.Handle, result_id: int) -> list[dict[str, Any]]:
    """The API's Trials of a result."""
    trials: list[dict[str, Any]] = json.loads(_native.text_from("client_list_trials", client, result_id))["trials"]
    return trials


class Job:
    """A search on the server, from `Client.tune`. Only `cancel` stops it.

    Attributes:
        id: Its number, as `warptune jobs` shows it.
    """

    def __init__(self, function: str, *arguments: Any) -> None:
        """Submits the job with a native function, whose last two parameters receive the handle and the number."""
        self._handle, job_id = _native.Handle("job"), c_int64()
        _native.call(function, *arguments, self._handle, job_id)
        self.id = job_id.value

    def __repr__(self) -> str:
        return f"<Job {self.id}>"

    def wait(self, timeout: float | None = None) -> list[Result]:
        """Returns the results once the job has ended.

        Raises:
            DeadlineExceededError: `timeout` seconds have passed. The job goes on.
            CancelledError: The job was cancelled.
            Error: A problem could not be tuned. `results` has the others.
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        ended = c_bool()
        while True:
            seconds = max(0.0, min(_POLL_SECONDS, deadline - time.monotonic()))
            _native.call("job_wait", self._handle, math.ceil(seconds * 1000), ended)
            if ended:
                return self.results()
            if time.monotonic() >= deadline:
                raise DeadlineExceededError(f"job {self.id} has not ended after {timeout} s; wait again, or cancel it")

    def _wait_or_cancel(self) -> list[Result]:
        """Like `wait`, for a job that is of no use without its caller."""
        try:
            return self.wait()
        except KeyboardInterrupt:
            with contextlib.suppress(Error):
                self.cancel()
                self.wait(timeout=5)  # The worker may read the caller's memory until then.
            raise

    def results(self) -> list[Result]:
        """The results so far, in the order of the request. A problem that failed has none."""
        return [_result_of(each) for each in self._described()["results"]]

    def cancel(self) -> None:
        """Stops the job. What it has measured is kept."""
        _native.call("job_cancel", self._handle)

    def _described(self) -> Any:
        return json.loads(_native.text_from("job_describe", self._handle))
