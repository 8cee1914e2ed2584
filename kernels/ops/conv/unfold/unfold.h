// The step that writes windows out into scratch, where TMA can read them.
#pragma once

#include "kernels/mainloop/repack/repack.h"
#include "kernels/ops/conv/window.h"

namespace warptune::kernels {

/// Larger copies would overflow the kernel's indices.
constexpr int64_t kMostUnfoldedBytes = int64_t{1} << 34;

constexpr std::string_view kUnfoldHeader = "kernels/ops/conv/unfold/kernel.cuh";

/// Adds the step, and returns the copy: a row for each outer index, padded with zeros to 16 bytes.
Matrix unfold(const Window& window, Scratch& scratch);

}  // namespace warptune::kernels
