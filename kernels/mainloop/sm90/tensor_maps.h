// Which matrices TMA can move, and the maps that tell it how.
#pragma once

#include "kernels/epilogue/product.h"
#include "kernels/mainloop/sm90/arguments.h"

namespace warptune::kernels {

constexpr int64_t kLongestTmaStride = int64_t{1} << 40;  ///< In bytes.

// The encodings that createpolicy gives.
constexpr gpu::u64 kEvictNormal = 0x1000000000000000;
constexpr gpu::u64 kEvictFirst = 0x12F0000000000000;

/// How TMA gets at an operand of rows by K.
struct TmaAccess {
  explicit TmaAccess(const Matrix& operand);

  bool k_major = true;
  bool needs_repack = false;
  Matrix matrix;  ///< With the contiguous axis as its columns: the operand if k_major, and its transpose if not.
};

gpu::StorePath store_path_of(const Matrix& output);

/// For boxes of `rows` by `columns`. Rows of 128 bytes get the swizzle.
v1::TensorMap tensor_map_of(const Matrix& matrix, int64_t rows, int64_t columns);

/// The same for an operand. f32 is rounded to tf32 as it is loaded.
v1::TensorMap operand_map_of(const Matrix& matrix, int64_t rows);

}  // namespace warptune::kernels
