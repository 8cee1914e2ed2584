#pragma once

#include <string>

#include "warptune/v1/problem.pb.h"

namespace warptune::kernels {

struct WgmmaShape {
  int columns;
  v1::DataType left;  ///< f32 means tf32.
  v1::DataType right;
  bool left_k_major;
  bool right_k_major;
  bool left_in_registers = false;
};

/// The source of `static void wgmma(f32* d, u64 left, u64 right, bool accumulate)`, for 64 rows and 32 bytes of K.
/// For integers, `d` is an `i32*`. If the left operand is in registers, `left` is a `const u32*` to four of them.
std::string wgmma_function(const WgmmaShape& shape);

}  // namespace warptune::kernels
