// One copy of a problem's tensors on the GPU, each between guard bands, with poison in the bands and the gaps.
#pragma once

#include <span>
#include <vector>

#include "tuner/measure/device/arguments.h"
#include "tuner/measure/workshop.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

inline constexpr int64_t kGuardBytes = 4096;

/// What the bench gives a problem's scalars. None is 0 or 1, which would hide a mistake.
std::vector<double> scalars_for(const v1::Problem& problem);

/// Changes the pattern if the tensor at `index` names the rows of a table.
void ask_for_row_numbers(const v1::Problem& problem, int index, reference::FillArguments& arguments);

class TensorSet {
 public:
  static int64_t bytes_for(const v1::Problem& problem);

  /// Lays the tensors out in `memory`, which it does not own, and fills nothing yet.
  TensorSet(const v1::Problem& problem, char* memory, uint64_t seed);

  /// Fills the inputs and poisons all else. The same pattern always gives the same bytes.
  void fill(Workshop& workshop, reference::Pattern pattern);

  /// Puts the output's elements, and nothing else, back as fill() left them.
  void restore_output(Workshop& workshop) const;

  /// Adds to sums[t] a hash of tensor t with its guards and gaps.
  void add_checksums(Workshop& workshop, reference::Word* sums) const;

  [[nodiscard]] reference::Pattern pattern() const { return pattern_; }
  /// The first element of each tensor.
  [[nodiscard]] std::span<void* const> tensors() const { return tensors_; }

 private:
  void fill_elements(Workshop& workshop, int index, reference::Pattern pattern) const;

  const v1::Problem& problem_;
  uint64_t seed_;
  int output_;
  int output_owner_;  ///< The tensor whose memory the output has: itself, unless the problem is in place.
  reference::Pattern pattern_ = reference::Pattern::kPoison;
  std::vector<std::span<char>> regions_;
  std::vector<void*> tensors_;
};

}  // namespace warptune::tuner
