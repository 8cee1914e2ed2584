#include "server/lookup/nearest/place.h"

#include <fmt/format.h>

#include "core/problem/dtype.h"
#include "server/base/short_hash.h"

namespace warptune::server {
namespace {

/// Its type, its contiguous axis, the axes that it is broadcast along, and whether all its rows are aligned.
void describe_tensor(const v1::Tensor& tensor, std::string& kind) {
  constexpr int64_t kAlignment = 16;
  kind.append(" ").append(tensor.name()).append(":").append(dtype_name(tensor.dtype())).append(":");
  bool is_aligned = tensor.offset() == 0;
  for (int axis = 0; axis < tensor.strides_size(); ++axis) {
    const int64_t stride = tensor.strides(axis);
    kind += stride == 1 ? '1' : stride == 0 && tensor.shape(axis) > 1 ? '0' : 's';
    is_aligned &= stride == 1 || stride % format_of(tensor.dtype()).elements_in(kAlignment) == 0;
  }
  if (!is_aligned) kind += '!';
}

}  // namespace

Place place_of(const v1::Problem& problem) {
  Place place = operation_of(problem).size_point(problem);
  std::string& kind = place.kind;
  for (const v1::Tensor& tensor : problem.tensors()) describe_tensor(tensor, kind);
  kind.append(fmt::format(" {} {} {}\n", place.position.size(), problem.tf32(), problem.inplace()));
  if (problem.has_epilogue()) kind += problem.epilogue().SerializeAsString();
  if (problem.has_activation()) kind += '\n' + problem.activation().SerializeAsString();
  kind = std::to_string(short_hash(kind));
  return place;
}

}  // namespace warptune::server
