// The argument block of a user's kernel in one configuration. Both functions throw kInvalidArgument.
#pragma once

#include "core/spec/formula.h"
#include "kernels/family/kernel_step.h"

namespace warptune::kernels::custom {

struct Configuration {
  const v1::Problem& problem;  ///< It has the tensors of this configuration's layout.
  const v1::Device& device;
  const spec::Names& names;
  jit::Toolchain toolchain;
};

/// The value of a formula, which must lie within the limits. An empty one gives the least.
int64_t count_of(const std::string& formula, const spec::Names& names, std::string_view what, int64_t least,
                 int64_t most);

/// Writes the step's arguments, parameters and patches, and reserves the plan's scratch.
void write_arguments(const Configuration& configuration, const v1::Kernel::Call& call, v1::KernelStep& step,
                     Plan& plan);

}  // namespace warptune::kernels::custom
