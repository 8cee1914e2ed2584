// A family is a source of launches: own kernels, a vendor's library, a user's kernel, or two launches in a row.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/family/plan.h"
#include "warptune/v1/results.pb.h"

namespace warptune::kernels {

/// Every method is thread-safe and needs no GPU. Those that take a candidate throw kInvalidArgument if it does not fit
/// the problem.
class Family {
 public:
  virtual ~Family() = default;

  /// Whether a candidate of this problem that names `family` belongs here.
  [[nodiscard]] virtual bool owns(const v1::Problem& problem, std::string_view family) const = 0;

  /// A library proposes its candidates on a GPU, and its launches call it on the client.
  [[nodiscard]] virtual bool is_library() const { return false; }

  /// The candidate with every parameter that it leaves out, and with today's prediction.
  [[nodiscard]] virtual v1::Candidate complete(const v1::Problem& problem, const v1::Device& device,
                                               const v1::Candidate& candidate) const = 0;

  [[nodiscard]] virtual Plan plan(const v1::Problem& problem, const v1::Device& device,
                                  const v1::Candidate& candidate) const = 0;

  /// Changes whenever the code behind the candidate does, which makes its stored results stale.
  [[nodiscard]] virtual std::string revision(const v1::Problem& problem, const v1::Candidate& candidate) const = 0;

  /// The candidates that differ from this one by a step in one parameter, and need no other cubin.
  [[nodiscard]] virtual std::vector<v1::Candidate> neighbours(const v1::Problem& /*problem*/,
                                                              const v1::Device& /*device*/,
                                                              const v1::Candidate& /*candidate*/) const {
    return {};
  }
};

/// A plan with no steps yet, whose launch takes the tensors and scalars of a built-in problem.
Plan plan_with_signature(const v1::Problem& problem);

}  // namespace warptune::kernels
