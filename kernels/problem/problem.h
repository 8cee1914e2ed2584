// Problems: from text to the typed message and back. docs/problems.md describes the text form.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// Parses and validates one line. The result is complete, and its `text` is the canonical line.
/// Throws kInvalidArgument.
v1::Problem parse_problem(std::string_view line);

/// The same for a problem from a request, which may have its text, its typed fields or both.
v1::Problem normalize(const v1::Problem& problem);

// The rest take a problem that one of the above returned.

const v1::Tensor& output_of(const v1::Problem& problem);

/// The position in problem.tensors() of a tensor that exists.
int tensor_index(const v1::Problem& problem, std::string_view name);

/// The name of the coordinate along each axis of the output: {"z", "i", "j"}, or {"i", "j"} with no batch.
std::vector<std::string> coordinates_of(const v1::Problem& problem);

double flops_of(const v1::Problem& problem);

/// The least traffic that the problem needs: each distinct element of each tensor once.
double traffic_bytes_of(const v1::Problem& problem);

/// The device memory that its tensors take, gaps included.
int64_t footprint_bytes_of(const v1::Problem& problem);

int64_t element_count(const v1::Tensor& tensor);

/// From the first byte of the first element to just past the last. 0 for an empty tensor.
int64_t span_bytes(const v1::Tensor& tensor);

}  // namespace warptune
