// Decides how one operand of hopper_conv_any is loaded.
#pragma once

#include "kernels/mainloop/sm90/step.h"
#include "kernels/ops/conv/any/arguments.h"
#include "kernels/ops/conv/window.h"

namespace warptune::kernels {

class AnyOperand {
 public:
  /// The producers' threads load it.
  AnyOperand(Window window, bool rows_are_outer);

  /// TMA loads it if it can read it in place. Otherwise it is first copied, if `may_copy`, or else threads load it.
  static AnyOperand preferring_tma(const Window& window, bool rows_are_outer, int64_t batch, bool may_copy,
                                   Scratch& scratch);

  /// Whether its offsets fit in 31 bits, and its taps in the bits of one word.
  [[nodiscard]] bool fits() const;
  /// The registers that each lane fills with one row of one K step.
  [[nodiscard]] int64_t row_loads() const { return loaded_.map ? 0 : element_bytes_ == 2 ? 2 : 1; }
  /// The time that the threads take for one row of one K step, in tenths of a clock.
  [[nodiscard]] int64_t row_cost() const;
  [[nodiscard]] const HopperOperand& loaded() const { return loaded_; }

  /// Fills in the arguments, and returns the device code's type that loads `rows` rows of a tile.
  std::string bind(KernelStepBase& step, gpu::ThreadOperandArguments& arguments, int64_t rows) const;

 private:
  [[nodiscard]] bool lanes_along_outer() const { return lanes_along_rows_ == rows_are_outer_; }
  bool try_widening(int64_t bytes);

  Window window_;
  bool rows_are_outer_;
  bool is_padded_;
  std::optional<std::string> parts_;
  HopperOperand loaded_;
  bool lanes_along_rows_ = false;
  bool is_walk_even_ = false;
  int64_t element_bytes_ = 0;  ///< The size of what a lane loads at once, which the window counts in.
  int64_t lines_ = 0;          ///< The cache lines that a warp's load touches.
};

}  // namespace warptune::kernels
