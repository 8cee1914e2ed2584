#!/usr/bin/env python3
"""A matrix product in Triton, tuned over 16 configurations. A second run finds the winner stored, and tunes nothing."""

from typing import Any

import torch
import triton
import triton.language as tl

import warptune

CONFIGS = [
    triton.Config({"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, num_warps=warps, num_stages=stages)
    for rows, columns, warps in ((128, 256, 8), (256, 128, 8), (128, 128, 4), (64, 128, 4))
    for depth in (32, 64)
    for stages in (3, 4)
]


@warptune.autotune(configs=CONFIGS, key=["m", "n", "k"])
@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    d: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    # Tiles are walked in bands of eight rows, so that neighbouring blocks share their operands in L2.
    row_tiles, column_tiles = tl.cdiv(m, ROWS), tl.cdiv(n, COLUMNS)
    tile = tl.program_id(0)
    tile_row, tile_column = tl.swizzle2d(tile // column_tiles, tile % column_tiles, row_tiles, column_tiles, 8)
    rows = tile_row * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tile_column * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for first in range(0, k, DEPTH):
        depths = first + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + depths[None, :], (rows < m) & (depths[None, :] < k), other=0)
        right = tl.load(b + depths[:, None] * n + columns, (depths[:, None] < k) & (columns < n), other=0)
        sums = tl.dot(left, right, sums)
    tl.store(d + rows * n + columns, sums, (rows < m) & (columns < n))


def multiply(kernel: Any, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[1]
    d = a.new_empty(m, n)
    kernel[lambda meta: (triton.cdiv(m, meta["ROWS"]) * triton.cdiv(n, meta["COLUMNS"]),)](a, b, d, m, n, k)
    return d


def main() -> None:
    a, b = torch.randn(2, 4096, 4096, device="cuda", dtype=torch.float16)
    torch.testing.assert_close(multiply(matmul, a, b), a @ b, rtol=2e-3, atol=2e-2)
    print(f"The product is right, with {matmul.best_config}")


if __name__ == "__main__":
    main()
