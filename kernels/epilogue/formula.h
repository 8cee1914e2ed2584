// The host's side of epilogue.cuh.
#pragma once

#include <span>
#include <string>

#include "kernels/epilogue/product.h"

namespace warptune::kernels {

/// The functions that formulas call.
const std::string& formula_library();

/// How an epilogue's operands arrive. What cannot come in the chosen way comes in the one before.
enum class Fetching {
  kByPatch,  ///< Into registers, just before their use.
  kHeld,     ///< Vectors are loaded before the sums.
  kStaged,   ///< Matrices come through shared memory.
};

/// A whole kernel: `header`, then `config` as the body of `struct Config`, the formula, and an entry that calls
/// `function<Config, Formula>`. The entry's name is "warptune_" and the function's.
struct KernelText {
  std::string_view header;
  std::string_view function;
  std::string_view arguments_type;
  std::string config;
  int64_t threads = 0;
  int64_t blocks_per_sm = 1;
  Fetching fetching = Fetching::kByPatch;
  std::string other_formula;  ///< It stands before the Config.
};

/// `struct NAME`, the Formula of a problem's epilogue.
std::string formula_source(std::string_view name, const v1::Problem& problem, const Product& product,
                           Fetching fetching);

/// A Formula's `inputs_used(first, last)`, for boxes in which each of `coordinates` lies between those two elements'.
std::string inputs_used_source(const v1::Problem& problem, std::span<const std::string> coordinates);

/// Whether there may be tiles in which the formula ignores the sums.
bool masks_sums(const v1::Problem& problem, const Product& product);

/// Appends a step of that kernel to the plan.
void finish_step(KernelStepBase& step, const v1::Problem& problem, const Product& product, const KernelText& text,
                 int architecture, Plan& plan);

void bind_epilogue(KernelStepBase& step, gpu::EpilogueArguments& arguments, const v1::Problem& problem,
                   const Product& product);

/// What the epilogue's operands take, for patches of `groups` groups of 8 columns.
struct EpilogueNeeds {
  EpilogueNeeds(const Product& product, int64_t groups, Fetching fetching);

  int64_t registers = 0;     ///< About, beside the sums.
  int64_t staged_bytes = 0;  ///< Of shared memory, for each warp.
};

/// About how many instructions the formula takes for one element.
int64_t formula_instructions(const v1::Problem& problem);

}  // namespace warptune::kernels
