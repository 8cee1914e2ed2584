// The host's side of epilogue.cuh.
#pragma once

#include <string>

#include "kernels/gemm/product.h"

namespace warptune::kernels {

/// The functions that formulas call.
const std::string& formula_library();

/// A whole kernel: `header`, then `config` as the body of `struct Config`, the formula, and an entry that calls
/// `function<Config, Formula>`. The entry's name is "warptune_" and the function's.
struct KernelText {
  std::string_view header;
  std::string_view function;
  std::string_view arguments_type;
  std::string config;
  int64_t threads;
  int64_t blocks_per_sm;
};
std::string kernel_source(const v1::Problem& problem, const Product& product, const KernelText& text);

void bind_epilogue(KernelStepBase& step, gpu::EpilogueArguments& arguments, const v1::Problem& problem,
                   const Product& product);

/// About how many registers the epilogue needs beside the sums, for patches of `groups` groups of 8 columns.
int64_t epilogue_registers(const Product& product, int64_t groups);

/// About how many instructions the formula takes for one element.
int64_t formula_instructions(const v1::Problem& problem);

}  // namespace warptune::kernels
