// A tensor of packed weights as a run of strips, and the maps by which TMA loads their panels.
#pragma once

#include "core/problem/gemm/packing.h"
#include "warptune/v1/launch.pb.h"

namespace warptune::kernels {

struct Strips {
  Strips(const v1::Problem& problem, int tensor);

  [[nodiscard]] int64_t strip_bytes() const { return panels * PanelLayout(packing).bytes; }

  // Each has the axes (bytes, panel, strip), and boxes of so many panels and strips.

  /// In this one, a panel takes PanelFormat::map_rows().
  [[nodiscard]] v1::TensorMap panels_map(int64_t box_panels, int64_t box_strips) const;
  [[nodiscard]] v1::TensorMap codes_map(int64_t box_strips) const;
  [[nodiscard]] v1::TensorMap scales_map(int64_t box_panels, int64_t box_strips) const;

  v1::Packing packing;
  v1::Address base;
  int64_t panels = 0;           ///< Those of a strip.
  int64_t between_experts = 0;  ///< How many strips after an expert's first the next one's lies.
  int64_t count = 0;            ///< From the first strip to the last.
};

}  // namespace warptune::kernels
