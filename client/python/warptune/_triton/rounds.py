"""Searches a long list of configurations in rounds, so that only the promising ones are compiled."""

import os
import time
from collections.abc import Callable, Mapping, Sequence

from .._client import Client
from .._errors import FailedPreconditionError
from . import server
from .builds import Build, compile_all

LONGEST_SHORT_LIST = 64
_FINALISTS = 8


class Rounds:
    """The first round is a fair sample of the list, and later ones are not. So a configuration that has passed in the
    first takes part in all, and a round whose majority goes against it counts for nothing.

    Attributes:
        timings: Of the configurations that have been tried.
    """

    def __init__(self, client: Client, builds: Sequence[Build], budget: float) -> None:
        self._client, self._deadline = client, time.monotonic() + budget
        self._builds: Mapping[str, Build] = {build.config: build for build in builds}
        self.timings: server.Timings = {}

    def compile_next(self) -> list[Build]:
        """The next round. It is empty once all have been tried."""
        count = min(max(len(os.sched_getaffinity(0)), 16), 64)
        builds: list[Build] = []
        while not any(build.kernel for build in builds):
            self.timings |= dict.fromkeys(build.config for build in builds)
            builds = [
                self._builds[config] for config in server.propose(self._client, self._builds, self.timings, count)
            ]
            if not builds:
                break
            compile_all(builds)
        return builds

    def finalists(self, first: list[Build], try_out: Callable[[list[Build]], server.Timings]) -> list[Build]:
        """Goes on from the first round. `try_out` checks and times some configurations."""
        anchor: list[Build] = []
        builds = first
        while builds:
            try:
                found = try_out(anchor + builds)
            except FailedPreconditionError as error:
                if not anchor and ("no majority" in str(error) or time.monotonic() > self._deadline):
                    raise
                found = {}
            is_valid = all(found.get(build.config) for build in anchor)
            self.timings |= {build.config: found.get(build.config) if is_valid else None for build in builds}
            anchor = anchor or self._fastest(1)
            builds = self.compile_next() if time.monotonic() < self._deadline or not anchor else []
        return self._fastest(_FINALISTS) or first

    def failures(self) -> list[Build]:
        return [self._builds[config] for config, timing in self.timings.items() if not timing]

    def _fastest(self, count: int) -> list[Build]:
        times = {config: timing["median_us"] for config, timing in self.timings.items() if timing}
        return [self._builds[config] for config in sorted(times, key=times.__getitem__)[:count]]
