#include "kernels/mainloop/sm80/step.h"

#include <fmt/core.h>

#include "core/problem/dtype.h"

namespace warptune::kernels {

int64_t widest_copy(const Matrix& lines) {
  for (const int64_t bytes : {16, 8, 4}) {
    const bool is_whole = lines.has_rows_aligned_to(bytes) && lines.columns * lines.element_bytes() % bytes == 0;
    if (is_whole) return std::max<int64_t>(1, bytes / lines.element_bytes());
  }
  return 1;
}

Values portable_facts(const v1::Problem& problem, const Product& product, const v1::Device& device, CopyAccess a,
                      CopyAccess b) {
  Values facts = product_facts(problem, product, device);
  facts.insert(
      {{"a_k_major", a.k_major},
       {"b_k_major", b.k_major},
       {"a_vector", a.vector},
       {"b_vector", b.vector},
       {"epilogue_registers_plain", EpilogueNeeds(product, 4, Fetching::kByPatch).registers},
       {"epilogue_registers_swapped", EpilogueNeeds(product.oriented(true), 4, Fetching::kByPatch).registers}});
  return facts;
}

std::string portable_config(const Product& product, const Point& point, std::string_view left_loader,
                            std::string_view right_loader) {
  const char* sum = point.is("is_integer") ? "i32" : point["sum_bytes"] == 8 ? "f64" : "f32";
  return fmt::format(R"(
  using Left = {};
  using Right = {};
  using Sum = {};
  static constexpr auto kMultiplier = Multiplier({});
  static constexpr int kTileM = {}, kTileN = {}, kTileK = {}, kWarpsM = {}, kWarpsN = {}, kStages = {};
  static constexpr int kLeftVector = {}, kRightVector = {}, kLeftPadding = {}, kRightPadding = {};
  static constexpr bool kLeftKMajor = {}, kRightKMajor = {}, kSharesTiles = {};
  template <class Tile, int kVector, int kThreads> using LeftLoader = {};
  template <class Tile, int kVector, int kThreads> using RightLoader = {};)",
                     dtype_name(product.left.dtype), dtype_name(product.right.dtype), sum, point["multiplier"],
                     point["tile_m"], point["tile_n"], point["tile_k"], point["warps_m"], point["warps_n"],
                     point["stages"], point["left_vector"], point["right_vector"], point["left_padding"],
                     point["right_padding"], point.is("left_k_major"), point.is("right_k_major"), point.is("shares"),
                     left_loader, right_loader);
}

void cut_into_laps(gpu::ScheduleArguments schedule, size_t offset, const Point& point, Plan& plan) {
  const std::unique_ptr<v1::Step> whole(plan.launch.mutable_steps()->ReleaseLast());
  const gpu::u32 tiles = schedule.whole_tiles, lap_tiles = point.u32("lap") * point.u32("clusters");
  for (; schedule.first_tile < tiles; schedule.first_tile += lap_tiles) {
    schedule.whole_tiles = std::min(tiles, schedule.first_tile + lap_tiles);
    v1::Step& step = *plan.launch.add_steps() = *whole;
    std::memcpy(step.mutable_kernel()->mutable_arguments()->data() + offset, &schedule, sizeof schedule);
    plan.sources.push_back(plan.sources.back());
  }
  plan.sources.pop_back();
}

}  // namespace warptune::kernels
