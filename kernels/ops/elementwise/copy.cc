#include "kernels/ops/elementwise/copy.h"

#include <fmt/core.h>

#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "kernels/family/device_code.h"
#include "kernels/family/slices.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

v1::Problem copy_problem(const v1::Tensor& from, const v1::Tensor& to) {
  std::vector<int64_t> shape, from_strides, to_strides;
  for (int axis = 0; axis < to.shape_size(); ++axis) {
    if (to.strides(axis) == 0) continue;
    shape.push_back(to.shape(axis));
    from_strides.push_back(from.strides(axis));
    to_strides.push_back(to.strides(axis));
  }
  if (shape.empty()) shape = {1}, from_strides = to_strides = {0};
  // An 8-bit float would lose its infinities on the way through f32.
  const v1::DataType type = dtype_bytes(to.dtype()) == 1 ? v1::DATA_TYPE_I8 : to.dtype();
  return parse_problem(
      fmt::format("elementwise shape={} dtype={} expr=x x.strides={} x.offset={} out.strides={} out.offset={}",
                  format_extents(shape), dtype_name(type), format_extents(from_strides), from.offset(),
                  format_extents(to_strides), to.offset()));
}

}  // namespace

void add_copy_step(const PlacedTensor& from, const PlacedTensor& to, const v1::Address& intermediate,
                   const v1::Device& device, Plan& plan) {
  const Subproblem copy{copy_problem(from.layout, to.layout), {to.place, from.place}};
  // The tiled family fits only a copy that transposes.
  const OwnFamily &rows = family_made_by<elementwise_family>(), &tiled = family_made_by<elementwise_tiled_family>();
  v1::Candidate best = candidate_at(rows, best_point(rows, rows.facts(copy.problem, device), {}));
  tiled.space.walk(tiled.facts(copy.problem, device), {}, Space::Reach::kPreferred, [&](const Point& point) {
    if (tiled.predict_us(point) < best.predicted_us()) best = candidate_at(tiled, point);
  });
  build_subproblem(best.family() == rows.name ? rows : tiled, copy, intermediate, device, best.config(), plan);
}

OwnFamily family_with_copies(std::string_view name, const OwnFamily& in_place, const char* why_no_copies) {
  OwnFamily family = in_place;
  family.name = name;
  family.space.facts({"copied_bytes"}).require_first("copied_bytes > 0", why_no_copies);
  family.revision =
      revision_of_code(in_place.revision + elementwise_family().revision + elementwise_tiled_family().revision);
  family.predict_us = [=](const Point& point) {
    return in_place.predict_us(point) + 2 + 2 * point.real("copied_bytes") / (900 * point.real("gb_per_s"));
  };
  return family;
}

}  // namespace warptune::kernels
