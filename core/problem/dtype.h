#pragma once

#include <string_view>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// The canonical name, which device code uses for the type too: "bf16".
std::string_view dtype_name(v1::DataType type);
int dtype_bytes(v1::DataType type);
bool is_integer(v1::DataType type);

/// Takes any letter case and the usual names ("half", "torch.bfloat16"). Throws kInvalidArgument.
/// The types after `last` are unknown to it: built-in operations have none after i64.
v1::DataType parse_dtype(std::string_view name, v1::DataType last = v1::DATA_TYPE_I64);

}  // namespace warptune
