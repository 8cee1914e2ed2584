// The project's device code, which is compiled into the program as text.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/embedded.h"
#include "kernels/family/kernel_step.h"

namespace warptune::kernels {

/// A header ("kernels/mainloop/sm90/kernel.cuh") with the headers that it includes pasted in, each once.
/// The result is computed once and kept. Thread-safe.
const std::string& pasted_header(std::string_view path);

/// The same, from other files than the kernel families'. The result is not kept.
std::string pasted_header(std::string_view path, std::span<const EmbeddedFile> files);

/// A translation unit of `code` for a GPU, such as architecture 90.
jit::Source source_for(int architecture, std::string_view code);

/// A short hash of device code.
std::string revision_of_code(std::string_view code);

/// A kernel named "warptune_" + `function`, whose body is the call `function<template_arguments>(args)`.
struct KernelEntry {
  std::vector<std::string_view> headers;  ///< The paths of the headers to paste in front.
  std::string declarations;               ///< Generated code that stands between the headers and the kernel.
  std::string_view function;
  std::string template_arguments;
  std::string_view arguments_type;
  std::string launch_bounds;
  bool is_grid_constant = true;  ///< The arguments are declared `__grid_constant__`.
};

/// Appends `step` to the plan as a launch of that kernel.
void add_kernel_step(KernelStepBase& step, const KernelEntry& entry, int architecture, Plan& plan);

}  // namespace warptune::kernels
