// What sets one kind of problem apart from the others. An operation is one file that fills in this struct.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/problem/fields.h"
#include "warptune/v1/problem.pb.h"

namespace warptune {

/// A word that stands for the strides of a tensor, such as b=col.
struct LayoutWord {
  std::string word;
  std::string tensor;
  std::vector<int64_t> strides;
  bool yields = false;  ///< To T.strides, which would otherwise contradict it.
};

struct Operation {
  std::string_view name;
  v1::Problem::OperationCase kind;

  /// Its own keys, beside those that every problem has.
  std::vector<std::string> keys;

  /// The key of its expression.
  std::string formula_key = "epilogue";

  /// Every coordinate that its output may have. No tensor or scalar takes one of these names.
  std::vector<std::string> reserved_coordinates;

  /// The output's position in Problem.tensors. The operands stand before it.
  int output_index;

  /// Sets the operation's message, and adds the operands, the output and any second weights or indices, with their
  /// names and shapes.
  /// Returns the layouts that the fields ask for.
  std::vector<LayoutWord> (*read)(const Fields& fields, v1::Problem& problem);

  /// The words that `read` takes the operation's message from.
  std::vector<std::string> (*size_words)(const v1::Problem& problem);

  /// The layouts other than row-major that have a word, in the canonical line's order.
  std::vector<LayoutWord> (*layout_words)(const v1::Problem& problem);

  /// Throws kInvalidArgument unless the operands' types go together.
  void (*check_types)(const v1::Problem& problem);

  std::vector<std::string> (*coordinates)(const v1::Problem& problem);
  std::vector<int64_t> (*extents)(const v1::Problem& problem);
  double (*flops)(const v1::Problem& problem);
};

const Operation& gemm_operation();
const Operation& conv_operation();
const Operation& elementwise_operation();
const Operation& contract_operation();

/// For an operation that multiplies its first two tensors, and in a pair the one after its output too.
void check_product_types(const v1::Problem& problem);

/// Both throw kInvalidArgument if there is none.
const Operation& operation_named(std::string_view name);
const Operation& operation_of(const v1::Problem& problem);

}  // namespace warptune
