#include "core/problem/subproblem.h"

#include <algorithm>
#include <map>

#include "core/expr/expr.h"
#include "core/problem/experts/experts.h"
#include "core/problem/expression_types.h"
#include "core/problem/layout.h"
#include "core/problem/line.h"
#include "core/problem/operation.h"

namespace warptune {
namespace {

/// As every part of a workspace is.
constexpr int64_t kIntermediateAlignment = 256;

/// Starts as the whole with no tensors.
class SubproblemBuilder {
 public:
  explicit SubproblemBuilder(const v1::Problem& whole) : whole_(whole), part_{whole} { problem().clear_tensors(); }

  v1::Problem& problem() { return part_.problem; }

  void take(int index, const std::string& name) {
    (*problem().add_tensors() = whole_.tensors(index)).set_name(name);
    part_.places.push_back({index});
  }
  void take(int index) { take(index, whole_.tensors(index).name()); }
  /// Takes the whole's operand of one role, to play `as` in the part.
  void take(OperandRole role, OperandRole as) {
    take(find_operand(whole_, role).value(), operand_of(whole_, as).name());
  }
  void take(OperandRole role) { take(role, role); }

  /// Narrows the tensor that was taken last.
  void narrow(int axis, int64_t first, int64_t count) {
    v1::Tensor& tensor = *problem().mutable_tensors()->rbegin();
    const int64_t skipped = first * tensor.strides(axis), bytes = dtype_bytes(tensor.dtype());
    part_.places.back().byte_offset = skipped * bytes;
    tensor.set_offset((tensor.offset() + skipped) % (kAlignmentBytes / bytes));
    tensor.set_shape(axis, count);
    if (count == 1) tensor.set_strides(axis, 0);
  }

  /// Its rows start on 16 bytes.
  void add_intermediate(const std::string& name, v1::DataType dtype, const std::vector<int64_t>& shape) {
    v1::Tensor& tensor = add_operand(problem(), name, shape);
    tensor.set_dtype(dtype);
    const int last = tensor.shape_size() - 1;
    tensor.set_shape(last, rounded_up(shape.back(), format_of(dtype).elements_in(kAlignmentBytes)));
    const std::vector<int64_t> padded = row_major_strides(tensor);
    part_.intermediate_bytes = rounded_up(format_of(dtype).bytes_for(element_count(tensor)), kIntermediateAlignment);
    tensor.set_shape(last, shape.back());
    for (const int64_t stride : canonical_strides(tensor, padded)) tensor.add_strides(stride);
    problem().set_workspace_bytes(whole_.workspace_bytes() - part_.intermediate_bytes);
    part_.places.emplace_back();
  }

  /// Takes the tensors that the epilogue still lacks.
  Subproblem finish() {
    expr::for_each_leaf(problem().epilogue(), [&](const v1::Expr& leaf) {
      if (leaf.has_element() && !has(leaf.element().tensor())) take(tensor_index(whole_, leaf.element().tensor()));
    });
    problem().set_text(canonical_line(problem()));
    return part_;
  }

  bool has(const std::string& name) { return std::ranges::count(problem().tensors(), name, &v1::Tensor::name) > 0; }

 private:
  static int64_t rounded_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

  const v1::Problem& whole_;
  Subproblem part_;
};

void add_pair_intermediate(SubproblemBuilder& builder, const v1::Problem& pair, const std::string& name) {
  const std::vector<int64_t> shape = intermediate_extents_of(pair);
  if (is_chain(form_of(pair)))
    return builder.add_intermediate(name, operand_of(pair, OperandRole::kSecondRight).dtype(), shape);
  v1::Expr product;
  product.set_name("acc");
  builder.add_intermediate(name, expr::leaf_dtype(product, pair), shape);
}

/// Leaves a chain with the sizes of its second product.
void keep_second_sizes(v1::Problem& problem, const std::vector<int64_t>& extents) {
  if (problem.has_gemm()) {
    problem.mutable_gemm()->set_k(problem.gemm().hidden());
    return problem.mutable_gemm()->clear_hidden();
  }
  v1::Conv pointwise;
  pointwise.set_n(extents.front());
  pointwise.set_c(problem.conv().hidden());
  pointwise.set_k(extents.back());
  pointwise.set_groups(1);
  pointwise.mutable_size()->Assign(extents.begin() + 1, extents.end() - 1);
  pointwise.mutable_pad()->Resize(pointwise.size_size(), 0);
  for (auto* ones : {pointwise.mutable_filter(), pointwise.mutable_stride(), pointwise.mutable_dilation()})
    ones->Resize(pointwise.size_size(), 1);
  *problem.mutable_conv() = pointwise;
}

/// Whether a tensor of the operation itself has the sliced coordinate, which is then on the same axis as the output's.
bool runs_along(const v1::Problem& problem, const std::string& tensor, const std::string& coordinate) {
  if (coordinate == "n") return tensor[0] != 'w' && !index_of_table(problem, tensor);
  return coordinate == "z" || tensor[0] != 'b';
}

}  // namespace

Subproblem first_product_of(const v1::Problem& pair) {
  if (pair.has_moe()) return gate_and_up_of(pair);
  SubproblemBuilder builder(pair);
  v1::Problem& first = builder.problem();
  first.clear_inplace();
  first.clear_epilogue();
  if (pair.has_activation()) first.set_allocated_epilogue(first.release_activation());
  if (pair.gemm().has_hidden()) {
    first.mutable_gemm()->set_n(pair.gemm().hidden());
    first.mutable_gemm()->clear_hidden();
  } else if (pair.has_conv()) {
    first.mutable_conv()->set_k(pair.conv().hidden());
    first.mutable_conv()->clear_hidden();
  }
  builder.take(OperandRole::kLeft);
  builder.take(is_chain(form_of(pair)) ? OperandRole::kRight : OperandRole::kSecondRight, OperandRole::kRight);
  add_pair_intermediate(builder, pair, output_of(pair).name());
  return builder.finish();
}

Subproblem second_product_of(const v1::Problem& pair) {
  if (pair.has_moe()) return down_of(pair);
  SubproblemBuilder builder(pair);
  v1::Problem& second = builder.problem();
  if (is_chain(form_of(pair))) {
    second.clear_activation();
    keep_second_sizes(second, extents_of(pair));
    add_pair_intermediate(builder, pair, operand_of(pair, OperandRole::kLeft).name());
    builder.take(OperandRole::kSecondRight, OperandRole::kRight);
    builder.take(OperandRole::kOutput);
    return builder.finish();
  }
  for (const OperandRole role : {OperandRole::kLeft, OperandRole::kRight, OperandRole::kOutput}) builder.take(role);
  add_pair_intermediate(builder, pair, "acc2");
  expr::rewrite_leaves(*second.mutable_epilogue(), [&](v1::Expr& leaf) {
    if (leaf.name() != "acc2") return;
    leaf.mutable_element()->set_tensor("acc2");
    for (const std::string& coordinate : coordinates_of(pair)) leaf.mutable_element()->add_coordinates(coordinate);
  });
  return builder.finish();
}

Subproblem after_gathering(const v1::Problem& conv) {
  SubproblemBuilder builder(conv);
  builder.problem().mutable_conv()->clear_gather();
  builder.add_intermediate("x", operand_of(conv, OperandRole::kLeft).dtype(), shape_of(as_addressed(conv, "x")));
  builder.take(OperandRole::kRight);
  builder.take(OperandRole::kOutput);
  if (has_operand(conv, OperandRole::kScatterIndex)) builder.take(OperandRole::kScatterIndex);
  return builder.finish();
}

Subproblem before_transposing(const v1::Problem& conv) {
  SubproblemBuilder builder(conv);
  builder.problem().clear_inplace();
  builder.take(OperandRole::kLeft);
  builder.take(OperandRole::kRight);
  const v1::Tensor& output = output_of(conv);
  builder.add_intermediate(output.name(), output.dtype(), shape_of(output));
  return builder.finish();
}

Subproblem slice_of(const v1::Problem& problem, int axis, int64_t first, int64_t count) {
  const std::string coordinate = coordinates_of(problem)[axis];
  SubproblemBuilder builder(problem);
  v1::Problem& slice = builder.problem();
  if (coordinate == "n") slice.mutable_conv()->set_n(count);
  if (coordinate == "z") slice.mutable_gemm()->set_batch(count);
  if (coordinate == "i") slice.mutable_gemm()->set_m(count);

  for (int index = 0; role_of(problem, index) != OperandRole::kExpressionInput; ++index) {
    builder.take(index);
    if (runs_along(problem, problem.tensors(index).name(), coordinate)) builder.narrow(axis, first, count);
  }

  // y[i,j] and y[j,i] become two tensors, since they are cut along different axes.
  std::map<std::string, std::string> names;
  const auto rewrite = [&](v1::Expr& leaf) {
    if (leaf.name() == coordinate && first > 0) {
      leaf.mutable_call()->set_function("+");
      leaf.mutable_call()->add_arguments()->set_name(coordinate);
      leaf.mutable_call()->add_arguments()->set_integer(first);
    }
    if (!leaf.has_element()) return;
    v1::Expr::Element& element = *leaf.mutable_element();
    const auto [entry, is_new] = names.try_emplace(element.SerializeAsString(), element.tensor());
    if (is_new) {
      while (builder.has(entry->second)) entry->second += '_';
      builder.take(tensor_index(problem, element.tensor()), entry->second);
      const auto& coordinates = element.coordinates();
      if (const auto at = std::ranges::find(coordinates, coordinate); at != coordinates.end())
        builder.narrow(static_cast<int>(at - coordinates.begin()), first, count);
    }
    if (element.tensor() == problem.inplace()) slice.set_inplace(entry->second);
    element.set_tensor(entry->second);
  };
  if (slice.has_activation()) expr::rewrite_leaves(*slice.mutable_activation(), rewrite);
  if (slice.has_epilogue()) expr::rewrite_leaves(*slice.mutable_epilogue(), rewrite);
  return builder.finish();
}

}  // namespace warptune
