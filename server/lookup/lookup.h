// The best known launch for a problem.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/family/plan.h"
#include "kernels/jit/cubin_cache.h"
#include "server/base/fair_semaphore.h"
#include "server/base/recent.h"
#include "server/base/waiting.h"
#include "server/devices/devices.h"
#include "server/lookup/first_checks.h"
#include "server/lookup/known_cubins.h"
#include "server/lookup/neighbourhood.h"
#include "server/results/results.h"

namespace warptune::server {

/// What is asked, with the problem normalized and the device resolved.
struct LookupQuery {
  const v1::Problem& problem;
  const v1::Device& device;
  bool libraries = true;
  const v1::Capabilities* capabilities = nullptr;  ///< Null if the answer will only be read.
  bool launch_only_if_exact = false;
  Wanted wanted;
  /// Leaves out what may change while the result stays: the state of the cubin cache, and the installed driver.
  bool for_cache = false;
  /// Lookup sets this for an untuned problem, whose candidates it ranks only while it holds the permit.
  FairSemaphore::Permit* permit = nullptr;

  [[nodiscard]] bool wants_launch() const { return capabilities != nullptr || for_cache; }
};

/// Thread-safe. It waits for no job, and needs a GPU only for the first check of a family.
class Lookup {
 public:
  /// The references must outlive it.
  Lookup(const Store& store, const Devices& devices, const Results& results, jit::Compiler& compiler,
         const jit::CubinCache& cubins, FirstChecks& first_checks);

  /// The first of the exact, nearest and default answers that can be served. With capabilities, its cubins are in the
  /// cache on return. Throws kFailedPrecondition if nothing can be served, and kCancelled once it is not wanted.
  v1::LookupResponse answer(const LookupQuery& query);

  /// The exact answer from a stored result for a client that has every library. If that is a library, the answer for
  /// a client that has none follows. It compiles nothing.
  [[nodiscard]] std::vector<v1::LookupResponse> answers_to_cache(const v1::Problem& problem, const v1::Device& device,
                                                                 const v1::Result& result) const;

  /// One of those answers from the store, if `line` is canonical and the client can run the answer as it is.
  [[nodiscard]] std::optional<v1::LookupResponse> cached(const std::string& line, const v1::Device& device,
                                                         bool libraries, const v1::Capabilities* capabilities) const;

  /// Other calls that rank kernels share this limit with lookups.
  FairSemaphore& ranking_semaphore() { return semaphore_; }

  /// Makes the next lookup that needs this cubin read it again.
  void distrust(const std::string& cubin) { cubins_.forget(cubin); }

 private:
  using Shortlist = std::shared_ptr<const std::vector<v1::Candidate>>;
  enum class Order { kFastest, kLighter };

  /// A candidate on its way to becoming the answer.
  struct Attempt {
    v1::Candidate candidate;
    v1::Launch launch;
    std::vector<jit::PendingCubin> pending;
    std::string obstacle;  ///< Why it cannot be served, as far as is known.
    bool has_defect = false;
    std::string digest;
    bool has_passed = false;  ///< Whether this very launch has passed the check on this problem.

    void take(FirstChecks::Status status) {
      obstacle = std::move(status.obstacle);
      has_passed = !digest.empty() && digest == status.passed_digest;
    }
  };

  [[nodiscard]] std::optional<v1::LookupResponse> exact(const LookupQuery& query, const v1::Result& result,
                                                        jit::Compiler& compiler) const;
  [[nodiscard]] std::optional<v1::LookupResponse> of_other_devices(const LookupQuery& query,
                                                                   const std::vector<v1::Result>& results,
                                                                   jit::Compiler& compiler) const;
  std::optional<v1::LookupResponse> of_other_sizes(const LookupQuery& query, jit::Compiler& compiler);
  /// Serves only configurations that passed with this revision, since a user's kernel has no default.
  [[nodiscard]] v1::LookupResponse custom(const LookupQuery& query, jit::Compiler& compiler) const;
  v1::LookupResponse by_default(const LookupQuery& query, jit::Compiler& compiler);

  /// Empty if the trial's configuration no longer fits, or cannot be served.
  [[nodiscard]] std::optional<v1::LookupResponse> from_trial(const LookupQuery& query, const v1::Result& result,
                                                             const v1::Trial& trial, jit::Compiler& compiler) const;

  /// Looks for obstacles that take no compile to find. If there is none, it asks for the cubins that a client needs.
  /// `trial` is the candidate's in `result`, if that is of this problem and device.
  [[nodiscard]] Attempt begin(const LookupQuery& query, v1::Candidate candidate, jit::Compiler& compiler,
                              const v1::Result* result = nullptr, const v1::Trial* trial = nullptr) const;

  /// Waits for the cubins, and for any first check. Empty if there is an obstacle, which `attempt` then has.
  std::optional<v1::LookupResponse> finish(const LookupQuery& query, Attempt& attempt) const;

  /// `passed_in` is the result in which this very launch passed the check on this problem and device, if there is one.
  [[nodiscard]] bool is_banned(const LookupQuery& query, const v1::Candidate& candidate,
                               const v1::Result* passed_in) const;

  /// Whether the neighbour's winning cubin has since failed a check on the neighbour's problem.
  [[nodiscard]] bool has_failed_since(const Neighbour& neighbour) const;

  /// Order takes tens of milliseconds, so the latest answers are kept.
  Shortlist shortlist(const LookupQuery& query, Order order);

  const Store& store_;
  const Devices& devices_;
  const Results& results_;
  jit::Compiler& compiler_;
  FirstChecks& first_checks_;
  mutable KnownCubins cubins_;
  FairSemaphore semaphore_;
  Neighbourhood neighbourhood_;
  Recent<std::vector<v1::Candidate>> shortlists_;
  Recent<std::vector<Suggestion>> suggestions_;
};

}  // namespace warptune::server
