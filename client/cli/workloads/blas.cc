#include "client/cli/workloads/blas.h"

#include "client/cli/workloads/text.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune::workloads {
namespace {

/// The words of our tensor `name`, which is the transpose of a BLAS matrix of `rows` by `columns`.
void append_matrix(std::string_view name, std::string_view ld_name, const BlasMatrix& matrix, int64_t rows,
                   int64_t columns, std::optional<int64_t> batch, Words& words) {
  const int64_t inner = matrix.transposed ? columns : rows, outer = matrix.transposed ? rows : columns;
  // Real files hold anything as the stride of an axis of extent 1.
  const int64_t ld = outer > 1 ? matrix.ld.value_or(inner) : inner;
  if (ld < inner || ld > kLargestExtent) {
    fail(Code::kInvalidArgument, "{} is {}, but must be from {} to {}", ld_name, ld, inner, kLargestExtent);
  }
  std::string strides = matrix.transposed ? fmt::format("1x{}", ld) : fmt::format("{}x1", ld);
  if (batch) {
    // Where a whole batch fits between two columns, it most likely lies there, as the heads of attention do.
    const bool interleaved = ld > inner && ld >= *batch * inner;
    strides = fmt::format("{}x{}", matrix.batch_stride.value_or(interleaved ? inner : outer * ld), strides);
  }
  words.push_back(fmt::format("{}.strides={}", name, strides));
  words.push_back(fmt::format("{}.dtype={}", name, lower_case(matrix.dtype) == "tf32" ? "f32" : matrix.dtype));
}

}  // namespace

void append_dtype(const std::string& dtype, Words& words) {
  const bool tf32 = lower_case(dtype) == "tf32";
  words.push_back("dtype=" + (tf32 ? "f32" : dtype));
  if (tf32) words.emplace_back("math=tf32");
}

Words gemm_words(const BlasProduct& product) {
  Words words = {"gemm", fmt::format("m={}", product.n), fmt::format("n={}", product.m),
                 fmt::format("k={}", product.k)};
  append_dtype(product.a.dtype, words);
  if (product.batch) words.push_back(fmt::format("batch={}", *product.batch));
  append_matrix("a", "ldb", product.b, product.k, product.n, product.batch, words);
  append_matrix("b", "lda", product.a, product.m, product.k, product.batch, words);
  append_matrix("d", "ldc", product.d, product.m, product.n, product.batch, words);
  if (product.c) append_matrix("c", "ldc", *product.c, product.m, product.n, product.batch, words);
  return words;
}

bool parse_transpose(std::string_view text, std::string_view what) {
  std::string word = lower_case(text);
  if (contains(word, "op_")) word.erase(0, word.find("op_") + 3);
  if (is_one_of(word, {"t", "c", "true", "yes", "y"})) return true;
  if (is_one_of(word, {"n", "false", "no"})) return false;
  if (!word.empty() && word.find_first_not_of("01.,") == std::string::npos) {
    if (factor_equals(word, 1, what)) return true;
    if (factor_equals(word, 0, what)) return false;
  }
  fail(Code::kInvalidArgument, "{} is '{}'; write N or T, or 0 or 1", what, text);
}

}  // namespace warptune::workloads
