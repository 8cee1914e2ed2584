// A column-major product, D[M,N] = op(A)[M,K] op(B)[K,N], as one of warptune's row-major ones.
//
// Read row by row, the same bytes hold D' = op(B)' op(A)'. So B is our `a`, A is our `b`, N is our m and M our n.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "client/cli/workloads/collector.h"

namespace warptune::workloads {

inline constexpr int64_t kLargestExtent = std::numeric_limits<int32_t>::max();
inline constexpr int64_t kLargestNumber = std::numeric_limits<int64_t>::max();

struct BlasMatrix {
  std::string dtype;                    ///< A type of warptune's, or "tf32".
  bool transposed = false;              ///< Whether its rows, not its columns, are contiguous in the product.
  std::optional<int64_t> ld;            ///< Without a leading dimension, the matrix is dense.
  std::optional<int64_t> batch_stride;  ///< If it is absent, it is inferred from `ld`.
};

struct BlasProduct {
  int64_t m = 0;  ///< Sizes are at most kLargestExtent.
  int64_t n = 0;
  int64_t k = 0;
  std::optional<int64_t> batch;
  BlasMatrix a;
  BlasMatrix b;
  BlasMatrix d;
  std::optional<BlasMatrix> c;  ///< It is present only if the epilogue reads `c`.
};

/// `dtype` is one of ours, or "tf32".
void append_dtype(const std::string& dtype, Words& words);

/// Returns the problem's words, to which the caller adds any epilogue. Throws kInvalidArgument.
Words gemm_words(const BlasProduct& product);

/// Reads N, T or C, alone or as in CUBLAS_OP_T, and 0, 1, true, false, yes or no. Throws kInvalidArgument.
bool parse_transpose(std::string_view text, std::string_view what);

}  // namespace warptune::workloads
