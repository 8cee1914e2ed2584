// From a configuration of the Hopper main loop to its step, whatever loads the operands.
#pragma once

#include <functional>

#include "kernels/epilogue/formula.h"
#include "kernels/mainloop/repack/repack.h"
#include "kernels/mainloop/sm90/arguments.h"
#include "kernels/mainloop/sm90/config.h"

namespace warptune::kernels {

struct HopperOperand {
  bool k_major = true;
  bool batched = false;
  /// Makes the tensor map for loads of `rows` rows of 128 bytes. It is empty if threads load the operand.
  std::function<v1::TensorMap(int64_t rows)> map;
};

/// An operand of rows by K, which is repacked if TMA cannot read it.
HopperOperand matrix_operand(const Matrix& operand, Scratch& scratch);

/// A product and its operands, before any swap.
struct HopperProduct {
  Product product;
  HopperOperand a, b;
};

/// A product whose operands are both loaded by matrix_operand().
HopperProduct matrix_product(const Product& product, Scratch& scratch);

/// The members of the generated Config that every kernel of this main loop has.
std::string hopper_config_source(const gpu::HopperConfig& config, v1::DataType left, v1::DataType right,
                                 bool left_in_registers);

/// One operand's tile in a stage, and who else needs it.
struct StageOperand {
  int64_t slab_rows;  ///< The rows of a slab that are loaded.
  int64_t slab_bytes;
  int64_t tile_bytes;
  int64_t peers;      ///< The cluster's blocks that need the same tile.
  int64_t peer_step;  ///< The difference between their ranks.
  int64_t readers;    ///< The clusters of the first wave that need it.
  bool is_larger;
  int64_t row_bytes = gpu::kSlabRowBytes;  ///< The bytes of a row that are loaded. In the stage a row is always whole.
};

StageOperand stage_operand(const Point& point, bool left);

/// The map for loads of so many rows of an operand's slab.
v1::TensorMap stage_map(const HopperOperand& operand, const StageOperand& side, int64_t rows, const Point& point);

/// Fills in which blocks load an operand's tiles together, and how long L2 keeps them.
void bind_sharing(gpu::TmaOperandArguments& arguments, const StageOperand& side, const Point& point);

/// Fills in an operand's map and arguments. Returns the bytes of it that TMA writes into a stage.
gpu::u32 bind_operand(KernelStepBase& step, gpu::TensorMap& map, gpu::TmaOperandArguments& arguments,
                      const HopperOperand& operand, const StageOperand& side, const Point& point);

/// Binds the edge map of the left or the right operand, if it needs one.
void bind_edge_map(KernelStepBase& step, gpu::TrimmedArguments& arguments, const HopperProduct& work,
                   const Point& point, bool left);

/// The facts of hopper_space(). `scratch_bytes` is what the operands' copies take.
Values hopper_facts(const v1::Problem& problem, const HopperProduct& work, const v1::Device& device,
                    int64_t scratch_bytes);

/// Fills in `arguments`, which are part of the step's, and appends the step. `text` names the kernel.
/// A third operand must have been bound, and counted among the pipeline's `loaded_bytes` if it shares their stages.
void finish_hopper_step(KernelStepBase& step, gpu::HopperArguments& arguments, const v1::Problem& problem,
                        const HopperProduct& work, KernelText text, const Point& point, Plan& plan);

}  // namespace warptune::kernels
