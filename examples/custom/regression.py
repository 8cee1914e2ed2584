#!/usr/bin/env python3
"""A benchmark that catches a kernel which has become 5% slower, and lets an unchanged one pass."""

import torch
import triton
import triton.language as tl

import warptune

BLOCK = 1024


@triton.jit(do_not_specialize=["steps"])
def iterate(x: tl.tensor, y: tl.tensor, steps: tl.tensor, block: tl.constexpr) -> None:
    """Iterates the logistic map, so its time grows with the steps."""
    offsets = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(x + offsets)
    for _ in range(steps):
        values = 3.5 * values * (1 - values)
    tl.store(y + offsets, values)


def compare(budget: float = 1.0) -> warptune.Timings:
    x = torch.rand(1024 * BLOCK, device="cuda")
    y = torch.empty_like(x)

    def run(steps: int) -> None:
        iterate[(len(x) // BLOCK,)](x, y, steps, BLOCK)

    # With name="iterate", the server would keep these times for `warptune compare`.
    versions = {"before": lambda: run(2000), "unchanged": lambda: run(2000), "regressed": lambda: run(2100)}
    return warptune.bench(versions, budget=budget)


def main() -> None:
    times = compare()
    print(times)
    assert times["unchanged"].verdict == "too close to tell"
    assert times["regressed"].verdict == "slower"


if __name__ == "__main__":
    main()
