// Where a tensor's elements lie. problem.h has the parts of this that others need.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// No tensor is larger, which leaves room to add up a problem's tensors without overflow.
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 56;

/// Offsets count modulo this.
inline constexpr int kAlignmentBytes = 16;

std::vector<int64_t> shape_of(const v1::Tensor& tensor);
std::vector<int64_t> strides_of(const v1::Tensor& tensor);

/// "128x64"
std::string format_extents(const std::vector<int64_t>& extents);

/// `strides`, with 0 for each axis of the tensor whose extent is 1.
std::vector<int64_t> canonical_strides(const v1::Tensor& tensor, std::vector<int64_t> strides);

/// Canonical already.
std::vector<int64_t> row_major_strides(const v1::Tensor& tensor);

/// Throws kInvalidArgument unless element_count and span_bytes are within kMaxTensorBytes.
void check_addressable(const v1::Tensor& tensor);

/// Throws kInvalidArgument unless each axis of an addressable tensor steps past all that the finer ones reach.
void check_no_overlap(const v1::Tensor& output);

/// How many different addresses its elements have; an upper bound where axes overlap irregularly.
int64_t distinct_element_count(const v1::Tensor& tensor);

}  // namespace warptune
