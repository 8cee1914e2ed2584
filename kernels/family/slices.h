// A launch whose steps pass an intermediate through the workspace, in as many slices as that takes.
#pragma once

#include <functional>
#include <string>

#include "core/problem/subproblem.h"
#include "kernels/family/own_family.h"

namespace warptune::kernels {

class Slices {
 public:
  /// `part_of` gives a subproblem that has the intermediate.
  Slices(const v1::Problem& problem, Subproblem (*part_of)(const v1::Problem&));

  /// False if even the thinnest slice is too large, or there would be too many.
  [[nodiscard]] bool fit() const { return fit_; }
  /// What would make them fit, for a message.
  [[nodiscard]] std::string remedy() const;
  [[nodiscard]] int64_t count() const;
  [[nodiscard]] v1::Problem largest() const;

  /// Calls `add_steps` for each slice, with the place of the intermediate.
  void build(Plan& plan, const std::function<void(const v1::Problem& slice, const v1::Address&)>& add_steps) const;

 private:
  [[nodiscard]] int64_t bytes_of(int64_t length) const;

  const v1::Problem& problem_;
  Subproblem (*part_of_)(const v1::Problem&);
  int axis_ = 0;
  int64_t extent_ = 0, length_ = 0;
  int64_t bytes_ = 0;
  bool fit_ = false;
};

/// Turns an address in one of a subproblem's tensors into one of the whole's, or one in the intermediate.
void relocate(v1::Address& address, const Subproblem& part, const v1::Address& intermediate = {});

/// Adds the family's steps for a subproblem, with as much of `config` as fits it, and relocates their addresses.
void build_subproblem(const OwnFamily& family, const Subproblem& part, const v1::Address& intermediate,
                      const v1::Device& device, std::string_view config, Plan& plan);

}  // namespace warptune::kernels
