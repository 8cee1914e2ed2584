"""What `tune_kernel` returns."""

import json
import re
from collections.abc import Mapping
from typing import Any

from .. import _native
from .._client import Client
from .._errors import InvalidArgumentError
from .._job import Result, trials_of
from .._launch import Launch
from .spec import is_number, value_of


def _settings_of(config: str, names: list[str]) -> dict[str, Any]:
    found = re.fullmatch(",".join(f"{name}=(.*)" for name in names), config)
    return dict(zip(names, map(value_of, found.groups()), strict=True)) if found else {}


def _row_of(trial: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    timing, failure = trial["timing"] or {}, trial["failure"] or {}
    return {
        **_settings_of(trial["candidate"]["config"], names),
        "time_us": timing.get("median_us"),
        "low_us": timing.get("low_us"),
        "high_us": timing.get("high_us"),
        "joules": trial["joules"],
        **{key: (trial["resources"] or {}).get(key) for key in ("registers", "spill_bytes", "shared_bytes")},
        "failure": failure.get("kind"),
        "reason": failure.get("reason"),
    }


def _is_same(given: Any, value: float) -> bool:
    return is_number(given) and bool(given == value or (given != given and value != value))


class TunedKernel(Launch):
    """The launch of a kernel's fastest configuration. It may also be given the fixed numbers that it was tuned with.

    Attributes:
        parameters: That configuration.
        trials: A row for each of this call's configurations that has been tried, for `pandas.DataFrame`. The winner
            comes first, then the others by their times, then those that failed.
        result: The search's outcome.
    """

    def __init__(
        self, client: Client, line: str, result: Result, space: Mapping[str, list[str]], fixed: Mapping[str, Any]
    ) -> None:
        handle = _native.Handle("launch")
        super().__init__(
            handle, json.loads(_native.text_from("client_look_up_anew", client._handle, _native.encode(line), handle))
        )
        self.result, self._fixed = result, fixed
        parameters = list(space)
        self.parameters = _settings_of(self.config, parameters)
        trials = [each for each in trials_of(client._handle, result.id) if each["candidate"]["family"] == self.family]
        trials.sort(
            key=lambda each: (
                each["candidate"]["config"] != self.config,
                (each["timing"] or {}).get("median_us", float("inf")),
            )
        )
        # Earlier calls may have tried other parameters and values.
        allowed = {name: {value_of(word) for word in words} for name, words in space.items()}
        rows = (_row_of(trial, parameters) for trial in trials)
        self.trials = [row for row in rows if all(row.get(name) in values for name, values in allowed.items())]

    def __call__(self, /, **arguments: Any) -> None:
        super().__call__(**self._without_fixed(arguments))

    def check(self, /, **arguments: Any) -> None:
        super().check(**self._without_fixed(arguments))

    def _without_fixed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        for name, value in self._fixed.items():
            if (given := arguments.pop(name, value)) is not value and not _is_same(given, value):
                raise InvalidArgumentError(f"this launch was tuned for {name}={value}; tune the kernel for {given}")
        return arguments
