// The type of an epilogue's value. Each function takes a normalized problem.
#pragma once

#include "warptune/v1/problem.pb.h"

namespace warptune::expr {

/// Whether `expr`, the problem's epilogue or a part of it, is an exact integer rather than a float.
/// With `any_power`, whether it would be one if every power of two integers were.
bool is_integer(const v1::Expr& expr, const v1::Problem& problem, bool any_power = false);

/// Whether `expr` is the name of one of the problem's scalars.
bool is_scalar(const v1::Expr& expr, const v1::Problem& problem);

/// Whether the type has values that f32 cannot hold exactly, and is an integer.
inline bool is_wide_integer(v1::DataType type) { return type == v1::DATA_TYPE_I32 || type == v1::DATA_TYPE_I64; }

/// Whether the epilogue's floats are f64 rather than f32: if a tensor is f64, or the output is a wide integer.
bool computes_in_f64(const v1::Problem& problem);

/// The type of a leaf as it is stored: acc is i32 or a float, a coordinate is i32, and a scalar is f64.
v1::DataType leaf_dtype(const v1::Expr& leaf, const v1::Problem& problem);

}  // namespace warptune::expr
