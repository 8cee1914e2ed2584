// The parts in which the search of a built-in problem and the search of a custom kernel differ.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/spec/value.h"
#include "tuner/search/trial_runner.h"

namespace warptune::tuner {

/// Chooses the candidates of one search. It is made before the problem is opened, so that it can start compiles early.
class Proposer {
 public:
  virtual ~Proposer() = default;

  /// Tries the hints, then other candidates while the budget lasts. Returns the own kernels that go first into the
  /// closing race. The fastest of the rest take the places that are left.
  virtual TrialList explore(const BenchCandidates& offer) = 0;

  /// Returns the trials that the final times beside the winner, though they cannot win.
  virtual TrialList baselines(const BenchCandidates& /*offer*/) { return {}; }
};

struct SearchMethod {
  std::unique_ptr<Proposer> (*make_proposer)(TrialRunner& runner);
  /// It is called when the problem is open.
  std::unique_ptr<Oracle> (*make_oracle)(TrialRunner& runner);
  /// How many own kernels race for the two places in the final.
  size_t semifinalists;

  /// The best `count` candidates to start with, if nothing has been measured.
  std::vector<v1::Candidate> (*first_candidates)(const v1::Problem& problem, const v1::Device& device, int count);
  /// How many of those are worth compiling before the search starts.
  int compiled_ahead;

  jit::Toolchain (*toolchain)(const v1::Problem& problem);
  /// How a candidate fails if it cannot be planned. Empty if that is the caller's error, which ends the search.
  std::optional<v1::Failure::Kind> (*planning_failure)(const v1::Problem& problem, const v1::Candidate& candidate);
};

/// Starts from the cost model's best candidates and climbs from the fastest. The reference judges the outputs.
extern const SearchMethod kBuiltInSearch;

/// Follows an optimizer of strategy/. The spec's reference judges the outputs, or else a majority vote does.
extern const SearchMethod kCustomSearch;

const SearchMethod& method_for(const v1::Problem& problem);

/// The oracle of a custom kernel that has no reference. It trusts what most configurations write.
std::unique_ptr<Oracle> make_majority_vote(TrialRunner& runner);

/// An optimizer's axes for the values of a user's parameters.
std::vector<strategy::Axis> axes_of(const std::vector<std::vector<spec::Value>>& parameters);

}  // namespace warptune::tuner
