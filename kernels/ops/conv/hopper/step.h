// What a step of the Hopper main loop needs to load windows.
#pragma once

#include "kernels/ops/conv/hopper/arguments.h"
#include "kernels/ops/conv/hopper/lowering.h"

namespace warptune::kernels {

/// The facts and requirements of a convolution, to which hopper_space() adds its own.
Space window_space();

/// The facts of window_space() and hopper_space(). `shared_bytes` is the scratch that the lowering took for all parts.
Values hopper_part_facts(const v1::Problem& problem, const v1::Device& device, const HopperLowering& lowering,
                         const Correlation& part, int64_t shared_bytes);

/// Fills in the arguments, and returns the loader's part of the Config.
std::string bind_windows(gpu::Im2colArguments& arguments, const Correlation& as_loaded, const Point& point);

}  // namespace warptune::kernels
