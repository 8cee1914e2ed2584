// A product's packed weights: their keys in a line, and the sizes of their layout. docs/quantization.md describes it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/problem/fields.h"
#include "warptune/v1/problem.pb.h"

namespace warptune {

/// The weights lie in panels of so many outputs and inputs. A strip is all the panels of the same outputs.
inline constexpr int64_t kPanelOutputs = 16, kPanelInputs = 128;

/// Where a panel's parts start, in bytes. Its codes come first.
struct PanelLayout {
  explicit PanelLayout(const v1::Packing& packing);

  int scales;
  int zero_points;
  int bytes;
};

/// The sizes of a packed GEMM's weights.
struct PackedShape {
  /// Of a product with `n` columns and sums of `k` terms.
  PackedShape(const v1::Packing& packing, int64_t n, int64_t k);
  explicit PackedShape(const v1::Gemm& gemm) : PackedShape(gemm.packing(), gemm.n(), gemm.k()) {}

  int64_t outputs, inputs;
  int64_t strips, panels;  ///< `panels` are in each strip.
  /// The shape of the tensor, whose elements are 32-bit words.
  std::vector<int64_t> words;
};

/// All its fields are unset unless the problem's weights are packed.
const v1::Packing& packing_of(const v1::Problem& problem);
inline bool is_packed(const v1::Problem& problem) { return packing_of(problem).codes() != v1::DATA_TYPE_UNSPECIFIED; }

/// The packing that the fields ask for, if any. It goes with none of `excluded_keys`.
std::optional<v1::Packing> read_packing(const Fields& fields, std::initializer_list<std::string_view> excluded_keys);

/// The words that read_packing() takes it from.
std::vector<std::string> packing_words(const v1::Problem& problem);

/// Throws kInvalidArgument unless the tensors of a packed problem suit it.
void check_packed_tensors(const v1::Problem& problem);

}  // namespace warptune
