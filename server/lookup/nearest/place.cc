#include "server/lookup/nearest/place.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/problem/dtype.h"
#include "server/lookup/nearest/short_hash.h"

namespace warptune::server {
namespace {

float log_of(int64_t size) { return std::log(static_cast<float>(std::max<int64_t>(size, 1))); }

/// Extents that lie within one tile are much alike.
float tiled(int64_t extent) {
  constexpr int64_t kSmallTile = 32;
  return log_of(extent + kSmallTile);
}

/// The length of a sum does not change how many tiles there are.
float summed(int64_t extent) {
  constexpr float kWeight = 0.35F;
  return kWeight * log_of(extent);
}

/// Its type, its contiguous axis, the axes that it is broadcast along, and whether all its rows are aligned.
void describe_tensor(const v1::Tensor& tensor, std::string& kind) {
  constexpr int64_t kAlignment = 16;
  kind.append(" ").append(tensor.name()).append(":").append(dtype_name(tensor.dtype())).append(":");
  bool is_aligned = tensor.offset() == 0;
  for (int axis = 0; axis < tensor.strides_size(); ++axis) {
    const int64_t stride = tensor.strides(axis);
    kind += stride == 1 ? '1' : stride == 0 && tensor.shape(axis) > 1 ? '0' : 's';
    is_aligned &= stride == 1 || stride % kAlignment * dtype_bytes(tensor.dtype()) % kAlignment == 0;
  }
  if (!is_aligned) kind += '!';
}

Place place_of_conv(const v1::Conv& conv) {
  Place place{fmt::format("conv {} {} {} {} {} {} {}", static_cast<int>(conv.pass()), fmt::join(conv.filter(), "x"),
                          fmt::join(conv.stride(), "x"), fmt::join(conv.dilation(), "x"),
                          conv.groups() > 1 ? conv.c() / conv.groups() : 0, conv.has_gather(), conv.has_scatter()),
              {log_of(conv.n()), log_of(conv.c()), log_of(conv.k())}};
  for (const int64_t size : conv.size()) place.position.push_back(log_of(size));
  if (conv.has_hidden()) place.position.push_back(log_of(conv.hidden()));
  return place;
}

Place place_of_operation(const v1::Problem& problem) {
  if (problem.has_conv()) return place_of_conv(problem.conv());
  if (problem.has_elementwise()) {
    Place place{"elementwise"};
    for (const int64_t extent : problem.elementwise().shape()) place.position.push_back(log_of(extent));
    return place;
  }
  if (problem.has_contract()) {
    Place place{"contract " + problem.contract().spec()};
    const auto& extents = problem.contract().extents();
    for (const auto& [letter, extent] : std::map<std::string, int64_t>(extents.begin(), extents.end()))
      place.position.push_back(log_of(extent));
    return place;
  }
  const v1::Gemm& gemm = problem.gemm();
  Place place{"gemm", {tiled(gemm.m()), tiled(gemm.n()), summed(gemm.k())}};
  if (gemm.has_batch()) place.position.push_back(log_of(gemm.batch()));
  if (gemm.has_hidden()) place.position.push_back(tiled(gemm.hidden()));
  return place;
}

}  // namespace

Place place_of(const v1::Problem& problem) {
  Place place = place_of_operation(problem);
  std::string& kind = place.kind;
  for (const v1::Tensor& tensor : problem.tensors()) describe_tensor(tensor, kind);
  kind.append(fmt::format(" {} {} {}\n", place.position.size(), problem.tf32(), problem.inplace()));
  if (problem.has_epilogue()) kind += problem.epilogue().SerializeAsString();
  if (problem.has_activation()) kind += '\n' + problem.activation().SerializeAsString();
  kind = std::to_string(short_hash(kind));
  return place;
}

}  // namespace warptune::server
