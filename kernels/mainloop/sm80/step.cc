#include "kernels/mainloop/sm80/step.h"

#include <fmt/core.h>

#include "core/problem/dtype.h"
#include "kernels/mainloop/config_source.h"
#include "kernels/mainloop/sm80/config.h"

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
  const auto number = [&](const HashedName& name) { return static_cast<int>(point[name]); };
  const gpu::PortableConfig config{.multiplier = static_cast<gpu::Multiplier>(point["multiplier"]),
                                   .tile_m = number("tile_m"),
                                   .tile_n = number("tile_n"),
                                   .tile_k = number("tile_k"),
                                   .warps_m = number("warps_m"),
                                   .warps_n = number("warps_n"),
                                   .stages = number("stages"),
                                   .splits_tiles = point.is("shares"),
                                   .left_k_major = point.is("left_k_major"),
                                   .right_k_major = point.is("right_k_major"),
                                   .left_vector = number("left_vector"),
                                   .right_vector = number("right_vector"),
                                   .left_padding = number("left_padding"),
                                   .right_padding = number("right_padding")};
  const std::string fields = WARPTUNE_CONFIG_SOURCE(PortableConfig, config, multiplier, tile_m, tile_n, tile_k, warps_m,
                                                    warps_n, stages, splits_tiles, left_k_major, right_k_major,
                                                    left_vector, right_vector, left_padding, right_padding);
  const char* acc = point.is("is_integer") ? "i32" : point["sum_bytes"] == 8 ? "f64" : "f32";
  return fmt::format(R"(
  static constexpr auto kPortable = {fields};
  using Left = {left};
  using Right = {right};
  using Acc = {acc};
  template <class Tile, int kVector, int kThreads> using LeftLoader = {left_loader};
  template <class Tile, int kVector, int kThreads> using RightLoader = {right_loader};)",
                     fmt::arg("fields", fields), fmt::arg("left", dtype_name(product.left.dtype)),
                     fmt::arg("right", dtype_name(product.right.dtype)), fmt::arg("acc", acc),
                     fmt::arg("left_loader", left_loader), fmt::arg("right_loader", right_loader));
}

}  // namespace warptune::kernels
