// From a configuration of the Hopper main loop to its step, whatever loads the operands.
#pragma once

#include <functional>

#include "kernels/gemm/formula.h"
#include "kernels/gemm/hopper/arguments.h"
#include "kernels/gemm/repack/repack.h"

namespace warptune::kernels {

struct HopperOperand {
  bool k_major = true;
  bool batched = false;
  /// The map for loads of so many rows of 128 bytes.
  std::function<v1::TensorMap(int64_t rows)> map;
};

/// An operand of rows by K, which is repacked if TMA cannot read it.
HopperOperand matrix_operand(const Matrix& operand, Scratch& scratch);

/// Before any swap.
struct HopperProduct {
  Product product;
  HopperOperand a, b;
};

/// The facts of hopper_space(). `scratch_bytes` is what the operands' copies take.
Values hopper_facts(const v1::Problem& problem, const HopperProduct& work, const v1::Device& device,
                    int64_t scratch_bytes);

/// Fills in `arguments`, which are part of the step's, and appends the step. `text` names the kernel.
void finish_hopper_step(KernelStepBase& step, gpu::HopperArguments& arguments, const v1::Problem& problem,
                        const HopperProduct& work, KernelText text, const Point& point, Plan& plan);

}  // namespace warptune::kernels
