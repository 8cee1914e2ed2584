// How long a configuration of the Hopper GEMM is likely to take. It only has to put the good ones near the top.
#include <algorithm>
#include <cmath>

#include "kernels/gemm/division.h"
#include "kernels/gemm/hopper/family.h"

namespace warptune::kernels {
namespace {

/// Near the larger of two costs that overlap, and a little more when they are close.
double overlapped(double a, double b) {
  const double a2 = a * a, b2 = b * b;
  return std::sqrt(std::sqrt(std::sqrt(a2 * a2 * a2 * a2 + b2 * b2 * b2 * b2)));
}

}  // namespace

double predict_hopper_us(const Point& p) {
  const BlockLoad load(p);
  const double clocks_per_us = 0.87 * p.real("clock_mhz");
  const double tile_m = p.real("tile_m"), tile_n = p.real("tile_n");
  const double blocks = p.real("clusters") * p.real("cluster");
  const double on_sm = std::ceil(blocks / p.real("sm_count"));

  // A wgmma takes tile_n / 2 clocks, unless reading its operands at 128 bytes a clock takes longer.
  const double wgmmas = tile_m / 64 * 4 * p.real("slabs");
  const double alone = p["consumers"] == 1 && on_sm == 1 ? 1.03 : 1;
  const double multiply = wgmmas * std::max(tile_n / 2, (64 + tile_n) / 4) * alone * (p.is("promotes") ? 1.15 : 1);
  const double from_l2 = p.real("left_bytes") / p.real("cluster_n") + p.real("right_bytes") / p.real("cluster_m");
  const double feed = std::max({on_sm * p.real("stage_bytes") / 70, blocks * from_l2 / 6000, 1200 / p.real("stages"),
                                70 * p.real("slabs") + 60});
  const double step = overlapped(on_sm * multiply, feed) + from_l2 / 2500;

  const double elements = std::min(tile_m, p.real("rows")) * tile_n;
  const double per_element = p["store_path"] == 2 ? p.real("output_bytes") / 56 : 0.12;
  const double store = 400 + elements * (per_element + p.real("formula_instructions") / 110);
  const double partials = load.partial_bytes / 56 + 700 * load.partial_trips;
  const bool hides_stores = p.is("pingpong") || on_sm > 1;
  const double busy = hides_stores ? overlapped(load.steps * step, (load.tiles - 1) * store * on_sm) + 1.3 * store
                                   : load.steps * step + load.tiles * store;

  const double bytes_per_us = 920 * p.real("gb_per_s");
  const double memory_us = p.real("traffic_bytes") / bytes_per_us + (store + partials) / clocks_per_us / 2;
  const double repack_us = p.is("other_scratch_bytes") ? 2 + 3 * p.real("other_scratch_bytes") / bytes_per_us : 0;
  const double start_us = p["occupancy"] > p["blocks"] ? 2.0 : 2.2;
  return start_us + repack_us + overlapped((busy + partials) / clocks_per_us, memory_us);
}

}  // namespace warptune::kernels
