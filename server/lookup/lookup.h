// The best known launch for a problem.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/family/plan.h"
#include "kernels/jit/cubin_cache.h"
#include "server/base/waiting.h"
#include "server/devices/devices.h"
#include "server/lookup/first_checks.h"
#include "server/lookup/known_cubins.h"
#include "server/lookup/neighbourhood.h"
#include "server/lookup/recent.h"
#include "server/lookup/turns.h"
#include "server/results/results.h"

namespace warptune::server {

/// What is asked, with the problem normalized and the device resolved.
struct Question {
  const v1::Problem& problem;
  const v1::Device& device;
  bool libraries = true;
  const v1::Capabilities* capabilities = nullptr;  ///< Null if the answer will only be read.
  bool launch_only_if_exact = false;
  Wanted wanted;
  Turns::Place* place = nullptr;  ///< Lookup sets it for a guess, which works only in its turn.
};

/// Thread-safe. It waits for no job, and needs a GPU only for the first check of a family.
class Lookup {
 public:
  /// The references must outlive it.
  Lookup(const Store& store, const Devices& devices, const Results& results, jit::Compiler& compiler,
         const jit::CubinCache& cubins, FirstChecks& first_checks);

  /// The first of the exact, nearest and default answers that can be served. With capabilities, its cubins are in the
  /// cache on return. Throws kFailedPrecondition if nothing can be served, and kCancelled once it is not wanted.
  v1::LookupResponse answer(const Question& question);

  /// The exact answer, if `line` is canonical and the answer was planned ahead and needs no compile. answer() gives the
  /// same, more slowly.
  [[nodiscard]] std::optional<v1::LookupResponse> ready(const std::string& line, const v1::Device& device,
                                                        bool libraries, const v1::Capabilities* capabilities) const;

  /// For other calls that rank kernels.
  Turns& turns() { return turns_; }

  /// Makes the next lookup that needs this cubin read it again.
  void distrust(const std::string& cubin) { cubins_.forget(cubin); }

 private:
  using Shortlist = std::shared_ptr<const std::vector<v1::Candidate>>;
  enum class Ranking { kFastest, kLighter };

  /// A candidate on its way to becoming the answer.
  struct Attempt {
    v1::Candidate candidate;
    v1::Launch launch;
    std::vector<jit::PendingCubin> pending;
    std::string obstacle;  ///< Why it cannot be served, as far as is known.
    bool has_defect = false;
    std::string digest;
    bool has_passed = false;  ///< This very launch has, on this problem.

    void take(FirstChecks::Verdict verdict) {
      obstacle = std::move(verdict.obstacle);
      has_passed = !digest.empty() && digest == verdict.passed_digest;
    }
  };

  [[nodiscard]] std::optional<v1::LookupResponse> exact(const Question& question, const v1::Result& result,
                                                        jit::Compiler& compiler) const;
  [[nodiscard]] std::optional<v1::LookupResponse> nearest(const Question& question,
                                                          const std::vector<v1::Result>& results,
                                                          jit::Compiler& compiler) const;
  std::optional<v1::LookupResponse> of_other_sizes(const Question& question, jit::Compiler& compiler);
  /// Only what its own revision has passed with: a user's kernel has no default.
  [[nodiscard]] v1::LookupResponse custom(const Question& question, jit::Compiler& compiler) const;
  v1::LookupResponse by_default(const Question& question, jit::Compiler& compiler);

  /// Empty if the trial's configuration no longer fits, or cannot be served.
  [[nodiscard]] std::optional<v1::LookupResponse> from_trial(const Question& question, const v1::Result& result,
                                                             const v1::Trial& trial, jit::Compiler& compiler) const;

  /// Looks for obstacles that take no compile to find. If there is none, it asks for the cubins that a client needs.
  /// `trial` is the candidate's in `result`, if that is of this problem and device.
  [[nodiscard]] Attempt begin(const Question& question, v1::Candidate candidate, jit::Compiler& compiler,
                              const v1::Result* result = nullptr, const v1::Trial* trial = nullptr) const;

  /// Waits for the cubins, and for any first check. Empty if there is an obstacle, which `attempt` then has.
  std::optional<v1::LookupResponse> finish(const Question& question, Attempt& attempt) const;

  /// `passed_in` is the result in which this very launch passed the check on this problem and device, if there is one.
  [[nodiscard]] bool is_banned(const Question& question, const v1::Candidate& candidate,
                               const v1::Result* passed_in) const;

  /// Whether the code that won there has since failed there.
  [[nodiscard]] bool is_discredited(const Neighbour& neighbour) const;

  /// Ranking takes tens of milliseconds, so the latest answers are kept.
  Shortlist shortlist(const Question& question, Ranking ranking);

  const Store& store_;
  const Devices& devices_;
  const Results& results_;
  jit::Compiler& compiler_;
  FirstChecks& first_checks_;
  mutable KnownCubins cubins_;
  Turns turns_;
  Neighbourhood neighbourhood_;
  Recent<std::vector<v1::Candidate>> shortlists_;
  Recent<std::vector<Suggestion>> suggestions_;
};

}  // namespace warptune::server
