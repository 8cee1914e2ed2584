#pragma once

#include <memory>
#include <string>

#include "core/launch/step.h"
#include "warptune/v1/launch.pb.h"

namespace warptune::launch {

/// `step` is part of `launch`, which must outlive the result. Throws kInternal if a patch points outside them.
/// The cubin is loaded by the first run in each context, and stays loaded, because a graph may still hold the kernel.
std::unique_ptr<Step> make_kernel_step(const v1::Launch& launch, const v1::KernelStep& step, std::string cubin);

}  // namespace warptune::launch
