// Sorts a mixture's routes by expert, by counting them. A block has a thread for each expert, or more.
//
// The order within a group differs from launch to launch. No result depends on it: each row has sums of its own.
#pragma once

#include "kernels/epilogue/operands.cuh"
#include "kernels/ops/experts/groups.cuh"
#include "kernels/ops/experts/mixture/arguments.h"

namespace warptune::gpu {

/// Calls visit(entry, token, expert) for this block's entries. The expert is negative if the route names none.
template <class Route, class Visit>
void for_own_entries(const SortArguments& args, Visit visit) {
  const u32 first = blockIdx.x * args.entries_in_block, end = min(first + args.entries_in_block, args.entries);
  for (u32 entry = first + threadIdx.x; entry < end; entry += blockDim.x) {
    const u32 token = args.top.divide(entry), slot = entry - token * args.top.value;
    const i64 expert = *element_at<Route>(args.routes, 0, token, slot * args.routes.column_stride);
    visit(entry, token, static_cast<u64>(expert) < args.experts ? static_cast<int>(expert) : -1);
  }
}

/// How many of this block's entries name this thread's expert.
template <class Route>
u32 count_own_entries(const SortArguments& args, u32* counts) {
  counts[threadIdx.x] = 0;
  __syncthreads();
  for_own_entries<Route>(args, [&](u32, u32, int expert) {
    if (expert >= 0) atomicAdd(counts + expert, 1);
  });
  __syncthreads();
  return counts[threadIdx.x];
}

/// The first step, if there are several blocks.
template <class Route>
void count_routes(const SortArguments& args) {
  __shared__ u32 counts[1024];
  wait_for_previous_kernel();
  let_next_kernel_start();
  const u32 count = count_own_entries<Route>(args, counts);
  if (threadIdx.x < args.experts) args.counts[blockIdx.x * args.experts + threadIdx.x] = count;
}

template <class Route>
void place_routes(const SortArguments& args) {
  __shared__ u32 next_rows[1024], warp_totals[32];
  wait_for_previous_kernel();
  let_next_kernel_start();
  u32 count = 0, in_earlier_blocks = 0;
  if (gridDim.x == 1) {
    count = count_own_entries<Route>(args, next_rows);
  } else if (threadIdx.x < args.experts) {
#pragma unroll 16
    for (u32 block = 0; block < gridDim.x; ++block) {
      const u32 of_block = args.counts[block * args.experts + threadIdx.x];
      count += of_block;
      in_earlier_blocks += block < blockIdx.x ? of_block : 0;
    }
  }

  u32 end = running_sum(count);
  if (lane_index() == 31) warp_totals[threadIdx.x / 32] = end;
  __syncthreads();
  end += __reduce_add_sync(~0U, lane_index() < threadIdx.x / 32 ? warp_totals[lane_index()] : 0);
  if (blockIdx.x == 0 && threadIdx.x < args.experts) args.ends[threadIdx.x] = end;
  next_rows[threadIdx.x] = end - count + in_earlier_blocks;
  __syncthreads();

  for_own_entries<Route>(args, [&](u32 entry, u32 token, int expert) {
    const int row = expert >= 0 ? atomicAdd(next_rows + expert, 1) : -1;
    args.row_of_entry[entry] = row;
    if (row >= 0) args.token_of_row[row] = token;
  });
}

}  // namespace warptune::gpu
