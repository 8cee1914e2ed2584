// Which matrices TMA can move, and the maps that tell it how.
#pragma once

#include "kernels/epilogue/product.h"
#include "kernels/mainloop/sm90/config.h"
#include "kernels/mainloop/sm90/shared_memory.h"

namespace warptune::kernels {

constexpr int64_t kLongestTmaStride = int64_t{1} << 40;  ///< In bytes.

// The encodings that createpolicy gives.
constexpr gpu::u64 kEvictNormal = 0x1000000000000000;
constexpr gpu::u64 kEvictFirst = 0x12F0000000000000;

/// How TMA reads an operand of rows by K.
struct TmaAccess {
  explicit TmaAccess(const Matrix& operand);

  bool k_major = true;
  bool needs_repack = false;
  Matrix matrix;  ///< The operand if k_major, and its transpose if not, so that its rows are contiguous.
};

gpu::StorePath store_path_of(const Matrix& output);

/// A map for boxes of `rows` by `columns`. Rows of 128 bytes get the swizzle.
v1::TensorMap tensor_map_of(const Matrix& matrix, int64_t rows, int64_t columns);

/// The same for an operand. f32 is rounded to tf32 as it is loaded.
v1::TensorMap operand_map_of(const Matrix& matrix, int64_t rows);

}  // namespace warptune::kernels
