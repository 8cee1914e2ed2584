// The host's side of scheduler.cuh: how a product is divided among the blocks of a grid.
#pragma once

#include "kernels/epilogue/product.h"
#include "kernels/mainloop/arguments.h"

namespace warptune::kernels {

/// Declares `split`, `stream`, `dynamic`, `order` and `band`, and what follows from them: `steps`, `tiles`, `waves`,
/// `shares`, `sharers` and `clusters`. It needs tile_m, tile_n, tile_k, cluster_m, cluster_n, `blocks` on each SM,
/// `sum_bytes`, and `other_scratch_bytes`. Only points that satisfy `suits_dynamic` are preferred. Each main loop
/// implements `dynamic` in its own way.
void declare_scheduler(Space& space, std::string_view suits_dynamic);

/// Sets the step's grid and scheduler arguments, and reserves the workspace for split tiles. `tile_warps` warps hold a
/// block's tile. Returns where the partial sums are, if there are any.
v1::Address bind_scheduler(KernelStepBase& step, gpu::SchedulerArguments& arguments, const Point& point,
                           int64_t threads, int64_t tile_warps, Plan& plan);

/// What the busiest block does, for cost models.
struct BlockLoad {
  explicit BlockLoad(const Point& point);

  double steps;
  double tiles;  ///< The tiles that it stores.
  /// Bytes of partial sums that it writes and reads, and the trips to memory that those take one after the other.
  double partial_bytes = 0;
  double partial_trips = 0;
};

}  // namespace warptune::kernels
