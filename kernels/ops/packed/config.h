// The format of packed weights, as it is compiled into a kernel. Shared by host and device code.
#pragma once

namespace warptune::gpu {

enum class CodeType { kU4, kU8, kE2m1, kE4m3 };
enum class ScaleType { kF16, kBf16, kF32, kE4m3, kE8m0 };

struct PanelFormat {
  CodeType codes;
  ScaleType scales;
  int group;           ///< The inputs that share a scale.
  bool shares_scales;  ///< So do all 16 outputs.
  bool has_zero_points;
  int scales_offset, zero_points_offset, bytes;

  [[nodiscard]] constexpr int bits() const { return codes == CodeType::kU4 || codes == CodeType::kE2m1 ? 4 : 8; }
  /// The rows of a tensor map that a panel takes, since a box's row has at most 2048 bytes.
  [[nodiscard]] constexpr int map_rows() const { return bits() / 4; }
};

}  // namespace warptune::gpu
