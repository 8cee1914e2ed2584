// A GEMM's packed weights: their keys in a line, and the sizes of their layout. docs/quantization.md describes it.
#pragma once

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
  explicit PackedShape(const v1::Gemm& gemm);

  int64_t outputs, inputs;
  int64_t strips, panels;  ///< `panels` are in each strip.
  /// The shape of the tensor, whose elements are 32-bit words.
  std::vector<int64_t> words;
};

/// Sets the GEMM's packing, if the fields ask for one.
void read_packing(const Fields& fields, v1::Gemm& gemm);

/// The words that read_packing() takes it from.
std::vector<std::string> packing_words(const v1::Problem& problem);

/// Throws kInvalidArgument unless the tensors of a packed GEMM suit it.
void check_packed_tensors(const v1::Problem& problem);

}  // namespace warptune
