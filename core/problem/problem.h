// Problems: from text to the typed message and back. docs/problems.md describes the text form.
#pragma once

#include <cstdint>
#include <optional>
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

enum class Form {
  kGemm,
  kConv,
  kGemmChain,  ///< With `hidden`: one product feeds another.
  kConvChain,
  kGated,  ///< A GEMM whose epilogue reads a second product, `acc2`.
  kElementwise,
  kContract,
  kCustom,  ///< Of what follows, only its flops, traffic and footprint are known.
};

/// The most axes of a tensor.
inline constexpr int kMaxAxes = 8;

Form form_of(const v1::Problem& problem);

inline bool is_chain(Form form) { return form == Form::kGemmChain || form == Form::kConvChain; }
inline bool is_pair(Form form) { return is_chain(form) || form == Form::kGated; }

const v1::Tensor& output_of(const v1::Problem& problem);

/// The position in problem.tensors() of a tensor that exists.
int tensor_index(const v1::Problem& problem, std::string_view name);

/// The name of the coordinate along each axis of the output: {"z", "i", "j"}, or {"i", "j"} with no batch.
std::vector<std::string> coordinates_of(const v1::Problem& problem);

/// The extent along each of those: the output's shape, unless it is scattered.
std::vector<int64_t> extents_of(const v1::Problem& problem);

/// Whether there is no element to write.
bool is_empty(const v1::Problem& problem);

/// If the tensor is a table whose rows are gathered or scattered, the position of the tensor that names them.
std::optional<int> index_of_table(const v1::Problem& problem, std::string_view name);

/// The tensor as the operation addresses it. A table gets its index's axes, then its own channels.
v1::Tensor as_addressed(const v1::Problem& problem, std::string_view name);

double flops_of(const v1::Problem& problem);

/// The least traffic that the problem needs: each distinct element of each tensor once.
double traffic_bytes_of(const v1::Problem& problem);

/// The device memory that its tensors take, gaps included.
int64_t footprint_bytes_of(const v1::Problem& problem);

int64_t element_count(const v1::Tensor& tensor);

/// From the first byte of the first element to just past the last. 0 for an empty tensor.
int64_t span_bytes(const v1::Tensor& tensor);

}  // namespace warptune
