"""Checks a Triton kernel's configurations in this process, for calls that the server cannot judge."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from triton.runtime.errors import OutOfResources

from .._errors import FailedPreconditionError
from .builds import SCALAR_TYPES, Build
from .memory import Memory
from .values import count_nans, has_nans, is_finite, is_zero, may_hide_faults, mismatch

Outputs = Mapping[str, torch.Tensor]


class LocalCheck:
    """Launches on copies of the data.

    Attributes:
        failures: Why each configuration that has failed so far did.
    """

    def __init__(self, builds: Sequence[Build], memory: Memory, launch: Callable[[str, dict[str, Any]], Any]) -> None:
        self._builds, self._memory, self._launch = builds, memory, launch
        self.failures: dict[str, str] = {}

    def _runs(self) -> Iterator[tuple[str, Outputs]]:
        for build in self._builds:
            if not build.kernel:
                self.failures[build.config] = build.error
                continue
            copies = self._memory.copies()
            try:
                self._launch(build.config, self._memory.as_arguments(copies))
            except OutOfResources as error:
                self.failures[build.config] = str(error)
                continue
            yield build.config, copies

    def _difference(self, outputs: Outputs, expected: Outputs) -> str:
        for name in self._memory.compared:
            if text := mismatch(outputs[name], expected[name], self._memory.tolerances(name)):
                return f"in {name}, {text}"
        return ""

    def reasons(self) -> str:
        return "".join(f"\n  {config}: {reason}" for config, reason in self.failures.items())

    def _informative_outputs(self) -> set[str]:
        """The outputs that can tell configurations apart. With no reference, it launches until all have done so."""
        if self._memory.expected:
            return self._memory.informative(self._memory.expected)
        found: set[str] = set()
        for _, outputs in self._runs():
            found |= self._memory.informative(outputs)
            if len(found) == len(self._memory.compared):
                break
        return found

    def has_finite_outputs(self) -> bool:
        """Those of the reference, or else of the first configuration that runs."""
        outputs: Outputs = self._memory.expected or next(self._runs(), ("", {}))[1]
        return all(is_finite(outputs[name]) for name in self._memory.compared if name in outputs)

    def limiting_zeros(self) -> tuple[str, ...] | None:
        """The arguments that are zero and may so hide a fault. None if no output can tell configurations apart."""
        memory = self._memory
        if not memory.compared:
            return ()
        scalars = [name for name, kind in self._builds[0].parameters.items() if kind in SCALAR_TYPES]
        inputs = {name: memory.value_of(name) for name in scalars + memory.inputs}
        doubtful = {name: value for name, value in inputs.items() if may_hide_faults(value)}
        # A configuration that crashes here takes the process with it, so none is launched without cause.
        if not doubtful and not memory.expected:
            return ()
        informative = self._informative_outputs()
        if not informative:
            return None

        def is_operand(name: str, value: Any) -> bool:
            """Strides, offsets, locks and running sums are zero in ordinary calls too."""
            if isinstance(value, torch.Tensor):
                return value.numel() > 1 and not memory.is_output(name)
            return isinstance(value, float)

        shows_all = len(informative) == len(memory.compared)
        return tuple(n for n, value in doubtful.items() if (not shows_all or is_operand(n, value)) and is_zero(value))

    def passing(self) -> Iterator[str]:
        """The configurations that agree with the reference, or else with the majority. It raises if there is none."""
        if not self._memory.expected:
            yield from self._majority()
            return
        has_passed = False
        for config, outputs in self._runs():
            if difference := self._difference(outputs, self._memory.expected):
                self.failures[config] = difference
            else:
                has_passed = True
                yield config
        if not has_passed:
            raise FailedPreconditionError(
                f"no configuration agrees with the reference:{self.reasons()}{self._memory.advice_on_unwritten()}"
            )

    def _majority(self) -> list[str]:
        groups: list[tuple[Outputs, list[str]]] = []
        nans: dict[str, int] = {}
        reads_nans = any(
            has_nans(self._memory.value_of(name)) for name in self._memory.inputs if not self._memory.is_output(name)
        )
        for config, outputs in self._runs():
            nans[config] = 0 if reads_nans else sum(count_nans(outputs[name]) for name in self._memory.compared)
            group = next((members for first, members in groups if not self._difference(outputs, first)), None)
            if group is None:
                groups.append((outputs, group := []))
            group.append(config)
        if not groups:
            raise FailedPreconditionError(f"no configuration runs:{self.reasons()}")
        # As on the server, NaN (which unwritten floats hold) has no vote where another configuration has a number, and
        # one configuration alone does not overrule it. A NaN that may come from the inputs is a value like any other.
        groups.sort(key=lambda group: (nans[group[1][0]], -len(group[1])))
        (truth, winners), *others = groups
        for outputs, members in others:
            self.failures |= dict.fromkeys(members, self._difference(outputs, truth))
        opposed = sum(len(members) for _, members in others if nans[members[0]] == nans[winners[0]])
        if others and len(winners) <= max(opposed, 1):
            raise FailedPreconditionError(
                f"no majority of the configurations agrees. Unlike {winners[0]}:{self.reasons()}"
            )
        return winners
