// The host's side of epilogue.cuh.
#pragma once

#include <span>
#include <string>

#include "kernels/epilogue/product.h"

namespace warptune::kernels {

/// The functions that formulas call.
constexpr std::string_view kMathHeader = "kernels/ptx/math.cuh";

/// A family's revision: the hash of the headers at `paths`, and of the functions that formulas call.
std::string revision_of_headers(std::initializer_list<std::string_view> paths);

/// How an epilogue's operands are fetched. An operand that does not suit the chosen way falls back on the one before.
enum class Fetching {
  kByPatch,  ///< Operands are loaded into registers just before their use.
  kHeld,     ///< Vectors are loaded before the tile is multiplied.
  kStaged,   ///< Matrices come through shared memory.
};

/// A kernel that calls `function<Config, EpilogueOp>(args)`, where `config` is the body of `struct Config`.
struct KernelText {
  std::string_view header;  ///< The path of the header that defines the function.
  std::string_view function;
  std::string_view arguments_type;
  std::string config;
  int64_t threads = 0;
  int64_t blocks_per_sm = 1;
  Fetching fetching = Fetching::kByPatch;
  std::string other_formula;  ///< A second EpilogueOp, which is declared before the Config.
  std::string declarations;   ///< Whatever else the Config names.
};

/// The source of `struct NAME`, the EpilogueOp of a problem's epilogue.
std::string formula_source(std::string_view name, const v1::Problem& problem, const Product& product,
                           Fetching fetching);

/// The members that every generated formula has: `Real`, `value(context)` and `inputs_used(first, last)`.
/// `coordinate_methods` gives the context a method for each coordinate that the formula names. `inputs_used` may assume
/// that each of `ordered_coordinates` lies between its values at `first` and `last`.
std::string formula_members(const v1::Problem& problem, std::string_view coordinate_methods,
                            std::span<const std::string> ordered_coordinates);

/// Whether there may be tiles in which the formula ignores the accumulators.
bool masks_sums(const v1::Problem& problem, const Product& product);

/// Appends a step of that kernel to the plan.
void finish_step(KernelStepBase& step, const v1::Problem& problem, const Product& product, const KernelText& text,
                 int architecture, Plan& plan);
inline void finish_step(KernelStepBase& step, const v1::Problem& problem, const Product& product,
                        const KernelText& text, const Point& point, Plan& plan) {
  finish_step(step, problem, product, text, static_cast<int>(point["architecture"]), plan);
}

void bind_epilogue(KernelStepBase& step, gpu::EpilogueArguments& arguments, const v1::Problem& problem,
                   const Product& product);

/// Declares that the kernel also computes fewer rows of `a` than it is planned for. It must know them only from these
/// arguments and its tensor maps, and pass over the tiles that lie beyond them.
void mark_rows(KernelStepBase& step, const gpu::EpilogueArguments& arguments, const Point& point);

/// The resources that the epilogue's operands need, for patches of `groups` groups of 8 columns.
struct EpilogueNeeds {
  EpilogueNeeds(const Product& product, int64_t groups, Fetching fetching);

  int64_t registers = 0;     ///< An estimate for one thread, not counting the accumulators.
  int64_t staged_bytes = 0;  ///< The shared memory that one warp needs.
};

/// About how many instructions the formula takes for one element.
int64_t formula_instructions(const v1::Problem& problem);

}  // namespace warptune::kernels
