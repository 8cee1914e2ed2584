// An elementwise problem as the kernels walk it, and the step of either kernel.
#pragma once

#include "kernels/epilogue/product.h"
#include "kernels/family/modes.h"
#include "kernels/family/space.h"
#include "kernels/ops/elementwise/arguments.h"

namespace warptune::kernels {

struct Walk {
  /// The modes are in the output's order, and there is at least one.
  explicit Walk(const v1::Problem& problem);

  /// Parts whose elements can be counted in 30 bits.
  [[nodiscard]] std::vector<Walk> parts() const;

  [[nodiscard]] int64_t stride(size_t tensor, size_t mode) const { return modes[mode].strides[tensor]; }
  /// How many elements the accesses to a tensor's runs of `vector` must be aligned to.
  [[nodiscard]] int64_t alignment(size_t tensor, int64_t vector) const;
  /// Whether each row of a tensor starts `phase` elements past a multiple of `elements`.
  [[nodiscard]] bool rows_start_at(size_t tensor, int64_t phase, int64_t elements) const;

  Modes modes;
  std::vector<int64_t> origins;  ///< Each mode's first coordinate.
  std::vector<Matrix> tensors;   ///< The output, then the expression's elements. Only their places and types count.
};

/// Declares the facts of both families, `vector` and `hints`.
void declare_walk(Space& space);
Values walk_facts(const v1::Problem& problem, const Walk& walk, const v1::Device& device);

/// The time to compute the elements and move the bytes.
double predict_walk_us(const Point& point, double blocks, double wasted_bytes, double bytes_in_flight);

/// The type of an operand that is loaded straight into registers.
std::string input_type(const Walk& walk, size_t tensor, bool is_aligned, const Point& point);

struct WalkText {
  std::string_view header;
  std::string_view function;
  std::string config;
  std::vector<std::string> inputs;
  int64_t most_threads = 0;
};

/// Binds the tensors and appends the step. `extents` are those of an item's first digits, and the
/// other digits are whole modes.
void finish_walk_step(KernelStep<gpu::ElementwiseArguments>& step, const v1::Problem& problem, const Walk& walk,
                      const std::vector<int64_t>& extents, const WalkText& text, const Point& point, Plan& plan);

}  // namespace warptune::kernels
