#pragma once

#include <string_view>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// The canonical name, which device code uses for the type too: "bf16".
std::string_view dtype_name(v1::DataType type);
int dtype_bytes(v1::DataType type);
bool is_integer(v1::DataType type);

/// Takes any letter case and the usual names ("half", "torch.bfloat16"). Throws kInvalidArgument.
v1::DataType parse_dtype(std::string_view name);

}  // namespace warptune
