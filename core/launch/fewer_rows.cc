#include "core/launch/fewer_rows.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/base/fail.h"

namespace warptune::launch {
namespace {

constexpr int kRowDimension = 1;

void require_well_formed(bool condition) {
  if (!condition) fail(Code::kInternal, "the launch does not say where its rows are; update the server");
}

void set_rows(const v1::Launch& launch, uint32_t rows, v1::KernelStep& step) {
  if (!step.has_rows_offset()) return;
  require_well_formed(step.rows_offset() + sizeof rows <= step.arguments().size());
  std::memcpy(step.mutable_arguments()->data() + step.rows_offset(), &rows, sizeof rows);

  const auto planned = std::move(*step.mutable_patches());
  step.clear_patches();
  for (const v1::Patch& patch : planned) {
    const v1::Address& base = patch.tensor_map().base();
    if (step.has_edge_map_offset() && patch.offset() == step.edge_map_offset()) continue;
    v1::Patch& kept = *step.add_patches() = patch;
    if (!base.has_tensor() || std::ranges::count(launch.row_tensors(), base.tensor()) == 0) continue;
    v1::TensorMap& map = *kept.mutable_tensor_map();
    require_well_formed(map.extents_size() > kRowDimension && map.box(kRowDimension) > 0);
    map.set_extents(kRowDimension, rows);
    if (const uint32_t left_over = rows % map.box(kRowDimension);
        base.tensor() == 0 && step.has_edge_map_offset() && left_over > 0) {
      v1::Patch& edge = *step.add_patches() = kept;
      edge.set_offset(step.edge_map_offset());
      edge.mutable_tensor_map()->set_box(kRowDimension, left_over);
    }
  }
}

}  // namespace

v1::Launch with_rows(v1::Launch launch, int64_t rows) {
  if (launch.row_tensors().empty()) fail(Code::kInvalidArgument, "this launch takes only its problem's own rows");
  for (const uint32_t index : launch.row_tensors()) {
    require_well_formed(std::cmp_less(index, launch.tensors_size()));
    v1::Tensor& tensor = *launch.mutable_tensors(static_cast<int>(index));
    require_well_formed(tensor.shape_size() == 2);
    if (rows < 1 || rows > tensor.shape(0))
      fail(Code::kInvalidArgument, "this launch takes 1 to {} rows, not {}", tensor.shape(0), rows);
    tensor.set_shape(0, rows);
  }
  for (v1::Step& step : *launch.mutable_steps()) {
    require_well_formed(step.has_kernel());
    set_rows(launch, static_cast<uint32_t>(rows), *step.mutable_kernel());
  }
  return launch;
}

}  // namespace warptune::launch
