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

int64_t unpacked_bytes(const v1::Problem& problem) {
  const v1::Gemm& gemm = problem.gemm();
  if (!gemm.has_packing()) return 0;
  const int64_t rows = gemm.packing().rounds_activations() ? gemm.m() : 0;
  return (rows + std::ssize(right_operands_of(problem)) * gemm.n()) * gemm.k() * int64_t{sizeof(float)};
}

Factor left_factor(GpuContext& gpu, const v1::Problem& problem, const reference::Matrices& stored) {
  const v1::Gemm& gemm = problem.gemm();
  if (!gemm.packing().rounds_activations()) return {stored};
  DeviceBuffer memory(gemm.m() * gemm.k() * int64_t{sizeof(float)});
  gpu.run("round_activations", gpu.blocks_for(gemm.m() * PackedShape(gemm).panels),
          reference::RoundingArguments{stored, gemm.m(), gemm.k(), memory.data<float>()});
  return {matrix_in(memory, gemm.m(), gemm.k(), gemm.k(), 1), std::move(memory)};
}

Factor right_factor(GpuContext& gpu, const v1::Problem& problem, const reference::Matrices& stored) {
  const v1::Gemm& gemm = problem.gemm();
  if (!gemm.has_packing()) return {stored};
  const v1::Packing& packing = gemm.packing();
  const PackedShape shape(gemm);
  const v1::DataType rounding =
      packing.rounds_activations() ? v1::DATA_TYPE_F32 : operand_of(problem, OperandRole::kLeft).dtype();
  DeviceBuffer memory(gemm.n() * gemm.k() * int64_t{sizeof(float)});
  gpu.run("decode_weights", gpu.blocks_for(gemm.n() * gemm.k()),
          reference::DecodeArguments{static_cast<const unsigned char*>(stored.data), reference_packing_of(packing),
                                     shape.outputs, shape.inputs, static_cast<reference::Type>(rounding),
                                     memory.data<float>()});
  const bool transposed = packing.transposed();
  return {matrix_in(memory, gemm.n(), transposed ? 1 : gemm.k(), gemm.k(), transposed ? gemm.n() : 1),
          std::move(memory)};
}

}  // namespace warptune::tuner
