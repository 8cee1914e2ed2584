#!/usr/bin/env python3
"""A transpose that moves its tiles with Hopper's TMA, tuned over the tile's shape and checked against PyTorch."""

import torch

import warptune

SOURCE = r"""
#include <cuda.h>

__device__ unsigned address_of(const void* shared) { return __cvta_generic_to_shared(shared); }

// TMA clips a tile at the tensor's edges, so nothing here needs a mask.
__global__ void transpose(const __grid_constant__ CUtensorMap y, const __grid_constant__ CUtensorMap x) {
  __shared__ alignas(128) float loaded[ROWS][COLUMNS];
  __shared__ alignas(128) float turned[COLUMNS][ROWS];
  __shared__ unsigned long long arrival;
  const unsigned barrier = address_of(&arrival);
  const int row = blockIdx.y * ROWS, column = blockIdx.x * COLUMNS;

  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "n"(sizeof loaded) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(address_of(loaded)), "l"(&x), "r"(column), "r"(row), "r"(barrier) : "memory");
  }
  __syncthreads();
  for (int is_there = 0; !is_there;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                 : "=r"(is_there) : "r"(barrier) : "memory");
  }

  // A warp walks along a diagonal, so that its reads and its writes both spread over the banks.
  for (int at = threadIdx.x; at < ROWS * COLUMNS; at += THREADS) {
    const int r = at % ROWS, c = (at / ROWS + r) % COLUMNS;
    turned[c][r] = loaded[r][c];
  }
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();

  if (threadIdx.x == 0) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 ::"l"(&y), "r"(row), "r"(column), "r"(address_of(turned)) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
  }
}
"""


def main() -> None:
    rows, columns = 3000, 2000
    x, y = torch.randn(rows, columns, device="cuda"), torch.empty(columns, rows, device="cuda")
    launch = warptune.tune_kernel(
        SOURCE,
        "transpose",
        arguments={"y": {"data": y, "box": ["COLUMNS", "ROWS"]}, "x": {"data": x, "box": ["ROWS", "COLUMNS"]}},
        parameters={"ROWS": [32, 64, 128], "COLUMNS": [32, 64, 128], "THREADS": [128, 256]},
        constraints=["ROWS * COLUMNS <= 4096"],
        grid=[f"ceil_div({columns}, COLUMNS)", f"ceil_div({rows}, ROWS)"],
        block="THREADS",
        reference=lambda x: x.T,
        outputs=["y"],
    )
    launch(y=y, x=x)
    torch.testing.assert_close(y, x.T, rtol=0, atol=0)
    print(f"The transpose is right, and takes {launch.time_us:.1f} us with {launch.parameters}")


if __name__ == "__main__":
    main()
