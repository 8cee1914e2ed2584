#include "tuner/check/unpacking.h"

#include "core/problem/gemm/packing.h"
#include "core/problem/problem.h"

namespace warptune::tuner {
namespace {

reference::Matrices matrix_in(const DeviceBuffer& memory, int64_t rows, int64_t row_step, int64_t columns,
                              int64_t column_step) {
  return {.data = memory.data(),
          .type = reference::Type::kF32,
          .row = {1, {{rows, 0, row_step}}},
          .column = {1, {{columns, 0, column_step}}}};
}

v1::Tensor addressed_left_of(const v1::Problem& problem) { return as_addressed(problem, problem.tensors(0).name()); }

}  // namespace

reference::Packing reference_packing_of(const v1::Packing& packing) {
  const PanelLayout layout(packing);
  return {static_cast<reference::Type>(packing.codes()),
          static_cast<reference::Type>(packing.scales()),
          packing.group(),
          packing.shares_scales(),
          packing.zero_points(),
          layout.scales,
          layout.zero_points,
          layout.bytes};
}

reference::Type weights_rounding_of(const v1::Problem& problem) {
  return packing_of(problem).rounds_activations() ? reference::Type::kF32
                                                  : static_cast<reference::Type>(problem.tensors(0).dtype());
}

int64_t unpacked_bytes(const v1::Problem& problem) {
  const v1::Gemm& gemm = problem.gemm();
  const int64_t weights = gemm.has_packing() ? std::ssize(right_operands_of(problem)) * gemm.n() * gemm.k() : 0;
  const int64_t rounded = packing_of(problem).rounds_activations() ? element_count(addressed_left_of(problem)) : 0;
  return (weights + rounded) * int64_t{sizeof(float)};
}

Factor left_factor(GpuContext& gpu, const v1::Problem& problem, const reference::Matrices& stored) {
  if (!packing_of(problem).rounds_activations()) return {stored};
  const v1::Tensor left = addressed_left_of(problem);
  const int64_t rows = left.shape(0), depth = left.shape(1);
  DeviceBuffer memory(rows * depth * int64_t{sizeof(float)});
  gpu.run("round_activations", gpu.blocks_for(rows * (depth / kPanelInputs + 1)),
          reference::RoundingArguments{stored, rows, depth, memory.data<float>()});
  return {matrix_in(memory, rows, depth, depth, 1), std::move(memory)};
}

Factor right_factor(GpuContext& gpu, const v1::Problem& problem, const reference::Matrices& stored) {
  const v1::Gemm& gemm = problem.gemm();
  if (!gemm.has_packing()) return {stored};
  const v1::Packing& packing = gemm.packing();
  const PackedShape shape(gemm);
  DeviceBuffer memory(gemm.n() * gemm.k() * int64_t{sizeof(float)});
  gpu.run("decode_weights", gpu.blocks_for(gemm.n() * gemm.k()),
          reference::DecodeArguments{static_cast<const unsigned char*>(stored.data), reference_packing_of(packing),
                                     shape.outputs, shape.inputs, weights_rounding_of(problem), memory.data<float>()});
  const bool transposed = packing.transposed();
  return {matrix_in(memory, gemm.n(), transposed ? 1 : gemm.k(), gemm.k(), transposed ? gemm.n() : 1),
          std::move(memory)};
}

}  // namespace warptune::tuner
