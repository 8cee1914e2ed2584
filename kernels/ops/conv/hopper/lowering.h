// Brings a convolution's tensors into forms that TMA can read, with copies in scratch where it must.
#pragma once

#include "kernels/mainloop/sm90/step.h"
#include "kernels/ops/conv/correlation.h"

namespace warptune::kernels {

class HopperLowering {
 public:
  /// Adds the copies that all parts share.
  HopperLowering(const v1::Problem& problem, const v1::Device& device, Scratch& scratch);

  /// Whether the windows are within TMA's limits. If not, only facts may be taken from the rest.
  [[nodiscard]] bool fits() const;
  [[nodiscard]] const std::vector<Correlation>& parts() const { return parts_; }

  struct Lowered {
    HopperProduct work;
    Correlation as_loaded;  ///< The windows over the tensor that TMA loads, which may be a copy.
  };

  /// Adds the copy that one part needs, if any.
  Lowered lower(const Correlation& part, Scratch& scratch) const;

 private:
  bool try_folding(const v1::Device& device, Scratch& scratch);
  bool try_slicing(const Scratch& scratch);
  [[nodiscard]] Correlation folded(const Correlation& part, Scratch& scratch) const;

  const v1::Problem& problem_;
  std::vector<Correlation> parts_;
  std::optional<Correlation> joined_;  ///< The one part, if the rows of its windows are loaded whole.
  bool folds_ = false;
  bool copies_parts_ = false;  ///< Each part has a channels-last copy of its own images.
  HopperOperand other_;
};

}  // namespace warptune::kernels
