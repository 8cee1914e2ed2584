// One copy of a problem's tensors on the GPU, each between guard bands, with poison in the bands and the gaps.
#pragma once

#include <span>
#include <vector>

#include "tuner/bench/gpu_context.h"
#include "tuner/check/device/arguments.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

inline constexpr int64_t kGuardBytes = 4096;

/// What the bench gives a problem's scalars. None is 0 or 1, which would hide a mistake.
std::vector<double> scalars_for(const v1::Problem& problem);

/// Changes the arguments if the tensor at `index` names the rows of a table, or holds packed weights.
void ask_for_fitting_values(const v1::Problem& problem, int index, reference::FillArguments& arguments);

/// Queues the filling of a tensor's elements. The type and the axes of `arguments` come from `tensor`.
void fill_tensor(GpuContext& gpu, const v1::Tensor& tensor, reference::FillArguments arguments);

/// Byte offsets of a few elements, drawn at random. Changing only those fools a kernel that looks at a sample of its
/// data to decide whether its last results still hold.
std::vector<int64_t> few_places_in(const v1::Tensor& tensor, uint64_t seed);

/// The nearest scale at which the type holds normal values.
int scale_within(v1::DataType type, int scale_log2);

/// What a set's inputs hold. The same description always gives the same bytes.
struct InputData {
  reference::Pattern pattern = reference::Pattern::kPoison;
  uint64_t seed = 0;
  /// A product's first factor is scaled by this power of two and the second by its inverse, so that the sums and their
  /// errors keep their size. A lone factor is not scaled, for the same reason. The other tensors are scaled by the
  /// square root, or by the power itself if there is no factor.
  int scale_log2 = 0;

  bool operator==(const InputData&) const = default;
};

class TensorSet {
 public:
  static int64_t bytes_for(const v1::Problem& problem);

  /// Lays the tensors out in `memory`, which it does not own, and fills nothing yet.
  TensorSet(const v1::Problem& problem, char* memory);

  /// Fills the inputs and poisons all else.
  void fill(GpuContext& gpu, InputData data);

  /// Does as fill(), but an output that is wholly written keeps what it holds.
  void replace_inputs(GpuContext& gpu, InputData data);

  /// Gives a few elements of each input other values, until the next fill() or replace_inputs().
  void change_few_inputs(GpuContext& gpu, uint64_t seed) const;

  /// Puts the output's elements, and nothing else, back as fill() left them.
  void restore_output(GpuContext& gpu) const;

  /// Adds to checksums[t] a hash of tensor t with its guards and gaps.
  void add_checksums(GpuContext& gpu, reference::Word* checksums) const;

  [[nodiscard]] const InputData& data() const { return data_; }
  /// The output's memory, with its guards and gaps.
  [[nodiscard]] std::span<char> output_region() const { return regions_[output_owner_]; }
  /// The first element of each tensor.
  [[nodiscard]] std::span<void* const> tensors() const { return tensors_; }

 private:
  void fill_inputs(GpuContext& gpu) const;
  void fill_elements(GpuContext& gpu, int index, reference::Pattern pattern) const;
  [[nodiscard]] int scale_of(int index) const;

  const v1::Problem& problem_;
  int factor_count_;
  int output_;
  int output_owner_;  ///< The tensor whose memory the output has: itself, unless the problem is in place.
  InputData data_;
  std::vector<std::span<char>> regions_;
  std::vector<void*> tensors_;
};

}  // namespace warptune::tuner
