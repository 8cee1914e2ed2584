#!/usr/bin/env python3
"""A masked vector add in Triton, tuned over BLOCK_SIZE and checked against PyTorch."""

import torch
import triton
import triton.language as tl

import warptune


@warptune.autotune(
    configs=[triton.Config({"BLOCK_SIZE": 2**power}) for power in range(7, 14)],
    key=["n"],
    reference=lambda x, y: x + y,
)
@triton.jit
def add(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK_SIZE: tl.constexpr) -> None:
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    inside = offsets < n
    tl.store(out + offsets, tl.load(x + offsets, inside) + tl.load(y + offsets, inside), inside)


def main() -> None:
    n = 1_000_003
    x, y, out = torch.randn(n, device="cuda"), torch.randn(n, device="cuda"), torch.empty(n, device="cuda")
    add[lambda meta: (triton.cdiv(n, meta["BLOCK_SIZE"]),)](x, y, out, n)
    torch.testing.assert_close(out, x + y)
    print(f"The sum is right, with {add.best_config}")


if __name__ == "__main__":
    main()
