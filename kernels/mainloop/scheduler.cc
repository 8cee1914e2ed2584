#include "kernels/mainloop/scheduler.h"

#include <bit>
#include <cmath>

namespace warptune::kernels {

void declare_scheduler(Space& space, std::string_view suits_dynamic) {
  space.let("cluster", "cluster_m * cluster_n")
      .let("row_tiles", "ceil_div(rows, tile_m * cluster_m)")
      .let("column_tiles", "ceil_div(columns, tile_n * cluster_n)")
      .require("row_tiles * column_tiles <= 1073741824 // batch", "it would have more than 2^30 tiles")
      .let("tiles", "batch * row_tiles * column_tiles")
      .let("steps", "max(1, taps * ceil_div(k, tile_k))")
      // Clusters of more than two leave some SMs unused, because a cluster lies within one GPC.
      .let("slots", "where(cluster > 2, sm_count * 10 // 11, sm_count) // cluster * blocks")
      .require("slots > 0", "the cluster is larger than the GPU")
      .let("waves", "ceil_div(tiles, slots)")
      .let("tail", "tiles % slots")

      // The tiles of an incomplete last wave are cut along K: each into `split` parts, or evenly over all clusters.
      .choose("stream", {0, 1})
      .choose("split", {1, 2, 3, 4, 5, 6, 8, 11, 14, 16, 22, 32, 44, 64, 128})
      .require("not stream or split == 1", "stream and split exclude each other")
      .let("shares", "stream or split > 1")
      .let("sharers", "where(stream, slots, tail * split) * shares")
      .require("not shares or (tail > 0 and sharers <= slots)", "the last wave has no room for so many parts")
      .require("sharers <= tail * steps", "k is too short to be cut so often")
      .require("tail * steps * sharers < 2147483648", "k is too long to be cut")
      .prefer("not shares or (waves <= 16 and 3 * sharers <= tail * steps)")
      .prefer("not stream or (slots % tail != 0 and slots <= 32 * tail)")
      .prefer("split == 1 or 3 * sharers > slots or (waves > 1 and split <= 4) or split >= 64")
      .let("partial_bytes", "sharers * (1 + stream) * cluster * tile_m * tile_n * sum_bytes")
      .require("other_scratch_bytes + partial_bytes <= workspace", "it needs more than the problem's workspace")

      // A cluster takes its next tile when it is ready for one, and not in a fixed order.
      .choose("dynamic", {0, 1})
      .require("not (dynamic and shares)", "dynamic needs whole tiles")
      .prefer(suits_dynamic)

      // Fewer clusters that all work to the end can take as many waves, and leave each other more bandwidth.
      .knob("balance", {0, 1}, "not shares and not (dynamic and ceil_div(tiles, waves) < min(slots, tiles))")
      .require("not (balance and shares)", "balance needs whole tiles")
      .prefer("balance or shares or waves * ceil_div(tiles, waves) < waves * min(slots, tiles)")
      .let("clusters",
           "where(balance, ceil_div(tiles, waves), where(shares and waves == 1, sharers, min(slots, tiles)))")

      // A wave's tiles lie in bands of `band` tiles of rows (order 0) or of columns (order 1).
      .knob("order", {0, 1}, "rows > columns")
      .prefer("order == (rows > columns) or (waves > 1 and min(row_tiles, column_tiles) > 1)")
      .let("across", "where(order, column_tiles, row_tiles)")
      .let("square_band", "clamp(2048 // where(order, tile_n * cluster_n, tile_m * cluster_m), 1, min(across, 64))")
      .knob("band", {1, 2, 4, 8, 16, 32, 64}, "square_band")
      .prefer("band == square_band or (waves > 1 and band < 2 * across and square_band < max(band, across))")
      .size_specific({"stream", "split", "balance", "order", "band"});
}

v1::Address bind_scheduler(KernelStepBase& step, gpu::SchedulerArguments& arguments, const Point& point,
                           int64_t threads, int64_t tile_warps, Plan& plan) {
  using gpu::Divisor;
  const gpu::u32 across = point.u32("across");
  const gpu::u32 along = point.u32(point.is("order") ? "row_tiles" : "column_tiles");
  const gpu::u32 band = std::min(point.u32("band"), across);
  const gpu::u32 split_tiles = point.is("shares") ? point.u32("tail") : 0;

  arguments.cluster_shift = std::countr_zero(point.u32("cluster"));
  arguments.cluster_rows_shift = std::countr_zero(point.u32("cluster_m"));
  arguments.whole_tiles = point.u32("tiles") - split_tiles;
  arguments.steps = Divisor::of(point.u32("steps"));
  arguments.batch_tiles = Divisor::of(across * along);
  arguments.band_tiles = Divisor::of(band * along);
  arguments.band_width = Divisor::of(band);
  arguments.last_band = (across - 1) / band;
  arguments.last_band_width = Divisor::of(across - arguments.last_band * band);
  arguments.band_length = along;
  arguments.bands_of_columns = point.u32("order");
  v1::Address partial_sums;
  if (split_tiles > 0) {
    arguments.sharers = Divisor::of(point.u32("sharers"));
    arguments.split_steps = Divisor::of(split_tiles * point.u32("steps"));
    arguments.staggered = point.u32("stream");
    partial_sums = reserve_scratch(plan, point["partial_bytes"]);
    step.bind(arguments.partial_sums, partial_sums);
    step.bind(arguments.arrivals, reserve_counters(plan, split_tiles * point["cluster"] * tile_warps * 4));
  }

  step.set_geometry(point["clusters"] * point["cluster"], threads);
  step.step().set_cluster(point.u32("cluster"));
  step.step().set_shrink_to_resident(split_tiles == 0 && point["cluster"] > 1);
  step.step().set_dependent_launch(point["architecture"] >= 90);
  return partial_sums;
}

BlockLoad::BlockLoad(const Point& point) : tiles(point.real("waves")) {
  const double tile_steps = point.real("steps");
  steps = tiles * tile_steps;
  if (!point.is("shares")) return;

  const double parts = point.real("sharers") / point.real("tail");
  steps += std::ceil(tile_steps / parts) - tile_steps;
  // The last to arrive has written its own partial sums, then reads the others', and its own again if there are many.
  const double reads = parts <= 2 ? 1 + point.real("stream") / 2 : std::ceil(parts) + point.real("stream") - 0.5;
  partial_bytes = (1 + reads) * std::min(point.real("tile_m"), 16 * std::ceil(point.real("rows") / 16)) *
                  point.real("tile_n") * point.real("sum_bytes");
  partial_trips = 2 + reads;
}

}  // namespace warptune::kernels
