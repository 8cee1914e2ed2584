// The part of `warptune doctor` that opens NVIDIA's libraries.
#pragma once

namespace warptune::tuner {

/// Prints a Finding a line for the driver, the GPUs, the compiler and the libraries. It makes no context.
int run_checkup();

}  // namespace warptune::tuner
