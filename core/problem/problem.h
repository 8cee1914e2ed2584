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

/// Which kernel families compute a problem.
enum class Form {
  kGemm,
  kConv,
  kGemmChain,  ///< With `hidden`: one product feeds another.
  kConvChain,
  kGated,   ///< A GEMM whose epilogue reads a second product, `acc2`.
  kJoined,  ///< With `parts`: a GEMM whose right operand is several tensors side by side.
  kPacked,  ///< A GEMM with quantized weights.
  kPackedGated,
  kGrouped,  ///< Each expert has a group of the rows, whose size only the device knows.
  kGroupedAlongK,
  kMoe,
  kElementwise,
  kContract,
  kCustom,  ///< It has no operands or coordinates: its tensors are its kernel's buffers.
};

/// What a tensor is to its problem.
enum class OperandRole {
  kLeft,          ///< The left factor of the terms that are summed into `acc`.
  kRight,         ///< Their right factor.
  kSecondRight,   ///< The right factor of a pair's other product, or the second part of a joined GEMM's.
  kThirdRight,    ///< Its third part.
  kGatherIndex,   ///< It names a row of the left operand for each pixel.
  kScatterIndex,  ///< It names a row of the output for each pixel.
  kGroupEnds,     ///< Where each expert's group ends.
  kRoutes,        ///< The experts of each token.
  kRouteWeights,
  kBias,  ///< Each expert's, for the first right factor. The next two are for the others.
  kSecondBias,
  kThirdBias,
  kScale,  ///< Likewise a factor for each expert.
  kSecondScale,
  kThirdScale,
  kOutput,
  kExpressionInput,  ///< Only the epilogue or the activation reads it. A problem may have several.
};

inline bool is_right(OperandRole role) { return role >= OperandRole::kRight && role <= OperandRole::kThirdRight; }
inline bool is_index(OperandRole role) { return role >= OperandRole::kGatherIndex && role <= OperandRole::kRoutes; }

/// The most axes of a tensor.
inline constexpr int kMaxAxes = 8;

Form form_of(const v1::Problem& problem);

inline bool is_chain(Form form) { return form == Form::kGemmChain || form == Form::kConvChain; }
inline bool is_gated(Form form) { return form == Form::kGated || form == Form::kPackedGated; }
inline bool is_pair(Form form) { return is_chain(form) || is_gated(form) || form == Form::kMoe; }

/// The position in problem.tensors() of the operand that has this role, if there is one.
std::optional<int> find_operand(const v1::Problem& problem, OperandRole role);
inline bool has_operand(const v1::Problem& problem, OperandRole role) {
  return find_operand(problem, role).has_value();
}
/// Of a role that the problem has.
const v1::Tensor& operand_of(const v1::Problem& problem, OperandRole role);
inline const v1::Tensor& output_of(const v1::Problem& problem) { return operand_of(problem, OperandRole::kOutput); }

/// The positions of the right factors, in the order of their roles.
std::vector<int> right_operands_of(const v1::Problem& problem);

/// The role of problem.tensors(index).
OperandRole role_of(const v1::Problem& problem, int index);

/// Whether it sums something, so that its epilogue has an `acc`.
inline bool has_accumulator(const v1::Problem& problem) { return has_operand(problem, OperandRole::kLeft); }

/// The position in problem.tensors() of a tensor that exists.
int tensor_index(const v1::Problem& problem, std::string_view name);

/// The name of the coordinate along each axis of the output: {"z", "i", "j"}, or {"i", "j"} with no batch.
std::vector<std::string> coordinates_of(const v1::Problem& problem);

/// The extent along each of those: the output's shape, unless it is scattered.
std::vector<int64_t> extents_of(const v1::Problem& problem);

/// The same for the intermediate of a pair, which a chain's activation is evaluated on.
std::vector<int64_t> intermediate_extents_of(const v1::Problem& pair);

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
