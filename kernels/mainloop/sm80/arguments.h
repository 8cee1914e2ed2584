// What the host passes to the portable kernel. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

template <class OperandView>
struct PortableArguments {
  OperandView left;   ///< Its columns are K.
  OperandView right;  ///< Likewise.
  u32 depth;          ///< K.
  ScheduleArguments schedule;
  EpilogueArguments epilogue;
};

/// The unit that multiplies.
enum class Multiplier {
  kTensorCores,  ///< 8-bit, 16-bit and tf32 operands.
  kF64Cores,     ///< f64, and f32 where those tensor cores outrun its FMAs. Widening loses nothing.
  kFma,          ///< f32.
};

}  // namespace warptune::gpu
