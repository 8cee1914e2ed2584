#include "core/problem/layout.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "core/base/fail.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"

namespace warptune {
namespace {

/// Stops just past kMaxTensorBytes, so that results can be added and multiplied further.
int64_t capped_product(int64_t x, int64_t y) { return y != 0 && x > kMaxTensorBytes / y ? kMaxTensorBytes + 1 : x * y; }

int64_t capped_bytes(const v1::Tensor& tensor, int64_t elements) {
  if (elements > kMaxTensorBytes) return kMaxTensorBytes + 1;
  return std::min(format_of(tensor.dtype()).bytes_for(elements), kMaxTensorBytes + 1);
}

}  // namespace

std::vector<int64_t> shape_of(const v1::Tensor& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }

std::vector<int64_t> strides_of(const v1::Tensor& tensor) { return {tensor.strides().begin(), tensor.strides().end()}; }

std::string format_extents(const std::vector<int64_t>& extents) { return absl::StrJoin(extents, "x"); }

std::vector<int64_t> canonical_strides(const v1::Tensor& tensor, std::vector<int64_t> strides) {
  for (int axis = 0; axis < tensor.shape_size(); ++axis) {
    if (tensor.shape(axis) == 1) strides[axis] = 0;
  }
  return strides;
}

std::vector<int64_t> row_major_strides(const v1::Tensor& tensor) {
  std::vector<int64_t> strides(tensor.shape_size(), 1);
  for (int axis = tensor.shape_size() - 1; axis > 0; --axis) {
    strides[axis - 1] = capped_product(strides[axis], tensor.shape(axis));
  }
  return canonical_strides(tensor, std::move(strides));
}

int64_t element_count(const v1::Tensor& tensor) {
  int64_t count = 1;
  for (const int64_t extent : tensor.shape()) count = capped_product(count, extent);
  return count;
}

int64_t span_bytes(const v1::Tensor& tensor) {
  if (element_count(tensor) == 0) return 0;
  int64_t span = 1;
  for (int axis = 0; axis < tensor.shape_size(); ++axis) {
    span += capped_product(tensor.shape(axis) - 1, tensor.strides(axis));
  }
  return capped_bytes(tensor, span);
}

int64_t distinct_element_count(const v1::Tensor& tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor.shape_size(); ++axis) {
    if (tensor.strides(axis) != 0) count = capped_product(count, tensor.shape(axis));
  }
  return std::min(count, format_of(tensor.dtype()).elements_in(span_bytes(tensor)));
}

void check_addressable(const v1::Tensor& tensor) {
  const int64_t dense_bytes = capped_bytes(tensor, element_count(tensor));
  if (std::max(dense_bytes, span_bytes(tensor)) > kMaxTensorBytes) {
    fail(Code::kInvalidArgument, "{} is too large: {} elements of {} take more than 2^56 bytes; reduce its {}",
         tensor.name(), format_extents(shape_of(tensor)), dtype_name(tensor.dtype()),
         dense_bytes > kMaxTensorBytes ? "sizes" : "strides");
  }
}

void check_no_overlap(const v1::Tensor& output) {
  if (element_count(output) == 0) return;
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < output.shape_size(); ++axis) {
    if (output.shape(axis) > 1) axes.emplace_back(output.strides(axis), output.shape(axis));
  }
  std::sort(axes.begin(), axes.end());
  int64_t reach = 0;
  for (const auto& [stride, extent] : axes) {
    if (stride <= reach) {
      fail(Code::kInvalidArgument,
           "the elements of {0} overlap or interleave: it is {1} and {0}.strides={2}; raise the stride {3} to at "
           "least {4}",
           output.name(), format_extents(shape_of(output)), format_extents(strides_of(output)), stride, reach + 1);
    }
    reach += stride * (extent - 1);
  }
}

}  // namespace warptune
