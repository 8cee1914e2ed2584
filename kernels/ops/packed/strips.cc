#include "kernels/ops/packed/strips.h"

#include <algorithm>

#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/packed/format.h"

namespace warptune::kernels {
namespace {

/// A map for the bytes from `first` to `end` of each of a strip's `rows`.
v1::TensorMap map_of_parts(const Strips& strips, int64_t rows, int64_t first, int64_t end, int64_t box_rows,
                           int64_t box_strips) {
  Matrix parts{.base = strips.base,
               .dtype = v1::DATA_TYPE_I64,
               .batch = strips.count,
               .rows = rows,
               .columns = (end - first) / 8,
               .batch_stride = strips.strip_bytes() / 8,
               .row_stride = strips.strip_bytes() / rows / 8,
               .column_stride = 1};
  parts.advance(first / 8);
  v1::TensorMap map = tensor_map_of(parts, box_rows, parts.columns);
  map.set_box(2, static_cast<uint32_t>(box_strips));
  return map;
}

}  // namespace

Strips::Strips(const v1::Problem& problem, int tensor)
    : packing(packing_of(problem)), base(matrix_at(problem, tensor).base) {
  const v1::Tensor& words = problem.tensors(tensor);
  const int64_t strip_words = words.shape(words.shape_size() - 1);
  panels = 4 * strip_words / PanelLayout(packing).bytes;
  count = words.shape(words.shape_size() - 2);
  if (words.shape_size() == 2) return;
  between_experts = words.strides(0) / std::max<int64_t>(strip_words, 1);
  count += (words.shape(0) - 1) * between_experts;
}

v1::TensorMap Strips::panels_map(int64_t box_panels, int64_t box_strips) const {
  const gpu::PanelFormat format = panel_format_of(packing);
  const int rows = format.map_rows();
  v1::TensorMap map = map_of_parts(*this, panels * rows, 0, format.bytes / rows, box_panels * rows, box_strips);
  map.set_l2_promotion_bytes(128);
  return map;
}

v1::TensorMap Strips::codes_map(int64_t box_strips) const {
  return map_of_parts(*this, panels, 0, PanelLayout(packing).scales, 1, box_strips);
}

v1::TensorMap Strips::scales_map(int64_t box_panels, int64_t box_strips) const {
  const PanelLayout layout(packing);
  return map_of_parts(*this, panels, layout.scales, layout.bytes, box_panels, box_strips);
}

}  // namespace warptune::kernels
