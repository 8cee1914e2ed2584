// The two grouped products of a mixture of experts, and the intermediate that they share.
#include <utility>

#include "core/problem/experts/experts.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/layout.h"
#include "core/problem/line.h"
#include "core/problem/operation.h"

namespace warptune {
namespace {

class ProductBuilder {
 public:
  ProductBuilder(const v1::Problem& whole, int64_t outputs, int64_t inputs) : whole_(whole) {
    const v1::Moe& moe = whole.moe();
    v1::Grouped& grouped = *problem().mutable_grouped();
    grouped.set_m(moe.tokens() * moe.top());
    grouped.set_n(outputs);
    grouped.set_k(inputs);
    grouped.set_experts(moe.experts());
    grouped.set_biases(moe.biases());
    grouped.set_scaled(moe.scaled());
    if (moe.has_packing()) *grouped.mutable_packing() = moe.packing();
    part_.intermediate_bytes = MixtureLayout(moe).bytes;
    problem().set_workspace_bytes(whole.workspace_bytes() - part_.intermediate_bytes);
  }

  v1::Problem& problem() { return part_.problem; }

  /// Takes the mixture's tensor in this role, if it has one. A weight turns from [e, n, k] to [e, k, n].
  void take(OperandRole role, const char* name) {
    const std::optional<int> index = find_operand(whole_, role);
    if (!index) return;
    v1::Tensor& tensor = *problem().add_tensors() = whole_.tensors(*index);
    tensor.set_name(name);
    if (is_right(role) && !is_packed(whole_)) {
      tensor.mutable_shape()->SwapElements(1, 2);
      tensor.mutable_strides()->SwapElements(1, 2);
    }
    part_.places.push_back({index});
  }

  void add_rows(const char* name, int64_t columns, int64_t pitch, int64_t byte_offset) {
    add(name, whole_.tensors(0).dtype(), {problem().grouped().m(), columns}, {pitch, 1}, byte_offset);
  }
  void add_index(const char* name, int64_t length, int64_t byte_offset) {
    add(name, v1::DATA_TYPE_I32, {length}, {1}, byte_offset);
  }

  Subproblem finish() {
    problem().set_text(canonical_line(problem()));
    return std::move(part_);
  }

 private:
  void add(const char* name, v1::DataType dtype, const std::vector<int64_t>& shape, std::vector<int64_t> strides,
           int64_t byte_offset) {
    v1::Tensor& tensor = add_operand(problem(), name, shape);
    tensor.set_dtype(dtype);
    for (const int64_t stride : canonical_strides(tensor, std::move(strides))) tensor.add_strides(stride);
    part_.places.push_back({std::nullopt, byte_offset});
  }

  const v1::Problem& whole_;
  Subproblem part_;
};

}  // namespace

MixtureLayout::MixtureLayout(const v1::Moe& moe)
    : hidden_pitch((moe.hidden() + 7) / 8 * 8), inner_pitch((moe.inner() + 7) / 8 * 8) {
  constexpr int64_t kAlignment = 256;
  const auto after = [](int64_t start, int64_t size) {
    return start + (size + kAlignment - 1) / kAlignment * kAlignment;
  };
  const int64_t rows = moe.tokens() * moe.top();
  counts = after(ends, 4 * moe.experts());
  token_of_row = after(counts, 4 * moe.experts() * kMostSorters);
  row_of_entry = after(token_of_row, 4 * rows);
  activations = after(row_of_entry, 4 * rows);
  results = after(activations, 2 * rows * inner_pitch);
  bytes = after(results, 2 * rows * hidden_pitch);
}

Subproblem gate_and_up_of(const v1::Problem& moe) {
  const v1::Moe& sizes = moe.moe();
  const MixtureLayout layout(sizes);
  ProductBuilder builder(moe, sizes.inner(), sizes.hidden());
  builder.problem().mutable_grouped()->set_gather(sizes.tokens());
  *builder.problem().mutable_epilogue() = moe.activation();
  builder.take(OperandRole::kLeft, "a");
  builder.take(OperandRole::kRight, "b");
  builder.add_rows("d", sizes.inner(), layout.inner_pitch, layout.activations);
  builder.take(OperandRole::kSecondRight, "b2");
  builder.add_index("ends", sizes.experts(), layout.ends);
  builder.add_index("a_index", sizes.tokens() * sizes.top(), layout.token_of_row);
  builder.take(OperandRole::kBias, "b_bias");
  builder.take(OperandRole::kSecondBias, "b2_bias");
  builder.take(OperandRole::kScale, "b_scale");
  builder.take(OperandRole::kSecondScale, "b2_scale");
  return builder.finish();
}

Subproblem down_of(const v1::Problem& moe) {
  const v1::Moe& sizes = moe.moe();
  const MixtureLayout layout(sizes);
  ProductBuilder builder(moe, sizes.hidden(), sizes.inner());
  builder.add_rows("a", sizes.inner(), layout.inner_pitch, layout.activations);
  builder.take(OperandRole::kThirdRight, "b");
  builder.add_rows("d", sizes.hidden(), layout.hidden_pitch, layout.results);
  builder.add_index("ends", sizes.experts(), layout.ends);
  builder.take(OperandRole::kThirdBias, "b_bias");
  builder.take(OperandRole::kThirdScale, "b_scale");
  return builder.finish();
}

}  // namespace warptune
