"""Tells who runs each product of a model, and why."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .._dispatch import CALLS
from .._launch import Launch


@dataclass(frozen=True)
class Row:
    """The products of one graph that pose the same problem, or that are left to PyTorch for the same reason."""

    name: str
    """The module of the first one. It is empty for an operation or an accelerated layer."""
    problem: str
    """With the pointwise work that warptune would fuse. It is empty if the products cannot be stated as a problem."""
    count: int
    runner: Literal["warptune", "pytorch"]
    reason: str = ""
    kernel: str | None = None
    """The family and the configuration of warptune's launch."""
    warptune_us: float | None = None
    pytorch_us: float | None = None
    device: str = ""
    stage: str = ""
    """The graph: "inference", "forward" or "backward". Outside torch.compile, it is "eager"."""


COMPILED: dict[str, dict[str, list[Row]]] = {}
"""The rows of each graph that the backend has compiled, by stage."""


@dataclass(frozen=True)
class Report:
    """Its `str` is a table."""

    rows: Sequence[Row]

    @property
    def saved_us(self) -> float:
        """The GPU time that warptune saves if each compiled graph runs once."""
        before, after = self._totals()
        return before - after

    def gain(self, step_us: float) -> float:
        """The speed-up to expect of a model whose step takes the GPU `step_us` with Inductor alone."""
        if not step_us > self.saved_us:
            raise ValueError(f"the step must take longer than the {self.saved_us:.0f} µs that it saves")
        return step_us / (step_us - self.saved_us)

    def _totals(self) -> tuple[float, float]:
        before = after = 0.0
        for row in self.rows:
            if row.warptune_us and row.pytorch_us:
                before += row.count * row.pytorch_us
                after += row.count * (row.warptune_us if row.runner == "warptune" else row.pytorch_us)
        return before, after

    def __str__(self) -> str:
        if not self.rows:
            return "warptune has seen no product. Run a compiled or accelerated model on a GPU first."
        lines = [f"{'stage':9} {'count':>5} {'runs on':8} {'warptune µs':>11} {'PyTorch µs':>10}  product"]
        for row in self.rows:
            ours, theirs = ("-" if time is None else f"{time:.1f}" for time in (row.warptune_us, row.pytorch_us))
            about = f"{row.name}: {row.reason}" if row.name else row.reason
            lines.append(f"{row.stage:9} {row.count:5} {row.runner:8} {ours:>11} {theirs:>10}  {about}")
            lines += [f"{'':49}{row.problem}"] if row.problem else []
        before, after = self._totals()
        if before:
            lines.append(
                f"The timed products and their fused work take {after:.0f} µs instead of {before:.0f}. That saves "
                f"{before - after:.0f} µs if each graph runs once, so the whole model gains at most "
                f"{before / after:.2f} times."
            )
        return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)


def report() -> Report:
    """Each product that the backend has compiled or that has run eagerly: who runs it and why, and both times."""
    rows = [
        dataclasses.replace(row, stage=stage) for each in COMPILED.values() for stage in each for row in each[stage]
    ]
    compiled = {row.problem for row in rows}  # Some are raced or run through the eager functions.
    for call in {call.line: call for call in list(CALLS.values()) if call.line and call.line not in compiled}.values():
        if launch := call.launch:
            reason = "it is tuned" if launch.source == "exact" else "it is not tuned, and gets the nearest answer"
            kernel = f"{launch.family} {launch.config}"
            rows.append(Row("", call.line, 1, "warptune", reason, kernel, launch.time_us, stage="eager"))
        elif call.declined:
            rows.append(Row("", call.line, 1, "pytorch", call.declined, stage="eager"))
    return Report(rows)


def routes() -> dict[str, Launch | None]:
    """The problems that have been looked up since the last refresh: each one's launch, or None if PyTorch runs it."""
    return {call.line: call.launch for call in list(CALLS.values()) if call.line and (call.launch or call.declined)}
