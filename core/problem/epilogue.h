// Gives the names in an epilogue their meaning within a problem.
#pragma once

#include <string>

#include "core/problem/fields.h"
#include "warptune/v1/problem.pb.h"

namespace warptune {

inline constexpr int kMaxEpilogueElements = 8;
inline constexpr int kMaxScalars = 8;

/// Reads the keys `activation`, `epilogue`, `scalars` and `inplace` into a problem that has its operands and output,
/// and adds the expressions' tensors with their names and shapes. Throws kInvalidArgument.
void read_epilogue(const Fields& fields, v1::Problem& problem);

/// The canonical text of an epilogue or an activation, in which a tensor that is indexed like the output is a bare
/// name.
std::string format_epilogue(v1::Expr epilogue, const v1::Problem& problem);

/// Whether a name is a scalar without being listed in `scalars=`.
inline bool is_builtin_scalar(const std::string& name) { return name == "alpha" || name == "beta"; }

}  // namespace warptune
