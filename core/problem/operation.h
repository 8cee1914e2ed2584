// An operation describes itself by filling in one struct. docs/extending.md shows how to add one.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/problem/fields.h"
#include "core/problem/problem.h"

namespace warptune {

inline constexpr int64_t kDefaultWorkspaceBytes = int64_t{128} << 20;

/// A word that stands for the strides of a tensor, such as b=col.
struct LayoutWord {
  std::string word;
  std::string tensor;
  std::vector<int64_t> strides;
  bool is_default_only = false;  ///< T.strides may override it, which is otherwise refused as a contradiction.
};

/// A tensor that the operation itself reads or writes.
struct Operand {
  OperandRole role;
  /// Null if every problem has it.
  bool (*is_present)(const v1::Problem& problem) = nullptr;
};

using NamedSizes = std::vector<std::pair<std::string, int64_t>>;

/// Where a problem lies among those that differ from it in their sizes alone. A lookup of an untuned problem starts
/// from the results of the closest ones.
struct SizePoint {
  /// Problems are compared only if this is equal, and so are their types, layouts and epilogues.
  std::string kind;
  /// The logarithms of its sizes, each weighted by how much it bears on the choice of a kernel. The distance of two
  /// problems is the sum of the differences.
  std::vector<float> position;
};

/// The natural logarithm of a size, or 0 for an empty one.
float log_size(int64_t size);

struct Operation {
  /// The first word of a problem's line.
  std::string_view name;
  v1::Problem::OperationCase kind;
  /// Which kernel families compute the problem.
  Form (*form)(const v1::Problem& problem);

  /// In the order of Problem.tensors. The tensors that the expressions read follow them.
  std::vector<Operand> operands;

  /// The keys of its line, beside those that every problem has.
  std::vector<std::string> keys;
  /// The key of its expression.
  std::string expression_key = "epilogue";
  /// Coordinates that only some of its problems have. No tensor or scalar may take one of these names.
  std::vector<std::string> reserved_coordinates;

  /// Sets the operation's message, and adds the operands with add_operand(). Returns the layouts that the fields ask
  /// for.
  std::vector<LayoutWord> (*read)(const Fields& fields, v1::Problem& problem);
  /// The KEY=VALUE words that `read` takes the operation's message from.
  std::vector<std::string> (*size_words)(const v1::Problem& problem);
  /// The layouts other than row-major that have a word, in the canonical line's order.
  std::vector<LayoutWord> (*layout_words)(const v1::Problem& problem) = [](const v1::Problem&) {
    return std::vector<LayoutWord>();
  };
  /// Throws kInvalidArgument unless the operands' types go together.
  void (*check_types)(const v1::Problem& problem) = [](const v1::Problem&) {};

  /// The name of the coordinate along each axis of the output, as an epilogue uses them.
  std::vector<std::string> (*coordinates)(const v1::Problem& problem);
  /// The extent along each coordinate.
  std::vector<int64_t> (*extents)(const v1::Problem& problem) = output_shape;
  /// Coordinates that the line names and that are summed over. An epilogue may not use them.
  std::vector<std::string> (*summed_coordinates)(const v1::Problem& problem) = [](const v1::Problem&) {
    return std::vector<std::string>();
  };
  /// The most terms that any one sum has.
  int64_t (*longest_sum)(const v1::Problem& problem) = [](const v1::Problem&) { return int64_t{0}; };

  double (*flops)(const v1::Problem& problem);
  /// The least traffic to memory that the problem needs.
  double (*traffic_bytes)(const v1::Problem& problem) = distinct_bytes_of;
  /// What a launch may take of scratch memory, unless the line says otherwise.
  int64_t (*default_workspace_bytes)(const v1::Problem& problem) = [](const v1::Problem&) {
    return kDefaultWorkspaceBytes;
  };

  /// The sizes that `--size` selects by.
  NamedSizes (*sizes)(const v1::Problem& problem);
  /// Whether those have the same meaning in all its problems, so that a chart can take one as its axis.
  bool has_fixed_sizes = true;
  /// Null if a result says nothing about other sizes.
  SizePoint (*size_point)(const v1::Problem& problem);

  /// These two read a whole problem, from the words after its name and from a request. Only an operation whose keys
  /// are not known in advance replaces them.
  v1::Problem (*parse)(const Operation& operation, std::span<const std::string> words) = parse_keys;
  v1::Problem (*normalize)(const v1::Problem& problem) = normalize_keys;

  static std::vector<int64_t> output_shape(const v1::Problem& problem);
  static double distinct_bytes_of(const v1::Problem& problem);
  static v1::Problem parse_keys(const Operation& operation, std::span<const std::string> words);
  static v1::Problem normalize_keys(const v1::Problem& problem);
};

/// Appends a tensor with its name and shape. The line's other keys then give it its type and strides.
v1::Tensor& add_operand(v1::Problem& problem, std::string_view name, const std::vector<int64_t>& shape);

/// Whether the line's epilogue reads a second product.
bool asks_for_acc2(const Fields& fields);

/// The check of types for an operation that multiplies its left operand by its right ones.
void check_product_types(const v1::Problem& problem);

std::vector<std::string> operation_names();
/// The same for a message: "gemm, conv or custom".
std::string operation_choices();

/// Both throw kInvalidArgument if there is none.
const Operation& operation_named(std::string_view name);
const Operation& operation_of(const v1::Problem& problem);

}  // namespace warptune
