// The best known launch for a problem.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "kernels/catalog/plan.h"
#include "kernels/jit/cubin_cache.h"
#include "server/lookup/devices.h"
#include "server/lookup/results.h"

namespace warptune::server {

/// What is asked, with the problem normalized and the device resolved.
struct Question {
  const v1::Problem& problem;
  const v1::Device& device;
  bool libraries = true;
  const v1::Capabilities* capabilities = nullptr;  ///< Null if the answer will only be read.
};

/// Thread-safe. It touches no GPU, and waits for no job.
class Lookup {
 public:
  /// The references must outlive it.
  Lookup(const Store& store, const Devices& devices, const Results& results, jit::Compiler& compiler,
         const jit::CubinCache& cubins);

  /// The first of the exact, nearest and default answers that can be served. With capabilities, its cubins are in the
  /// cache on return. Throws kFailedPrecondition if nothing can be served.
  v1::LookupResponse answer(const Question& question);

 private:
  using Shortlist = std::shared_ptr<const std::vector<v1::Candidate>>;

  [[nodiscard]] std::optional<v1::LookupResponse> exact(const Question& question, const v1::Result& result) const;
  [[nodiscard]] std::optional<v1::LookupResponse> nearest(const Question& question,
                                                          const std::vector<v1::Result>& results) const;
  v1::LookupResponse by_default(const Question& question);

  /// Empty if the trial's configuration no longer fits, or cannot be served.
  [[nodiscard]] std::optional<v1::LookupResponse> from_trial(const Question& question, const v1::Result& result,
                                                             const v1::Trial& trial) const;

  /// Fills in `response`, or returns why the candidate cannot be served.
  std::string serve(const Question& question, const v1::Candidate& candidate, v1::LookupResponse& response) const;

  /// Returns the first defect among the plan's cubins, if any.
  [[nodiscard]] std::string compile(const kernels::Plan& plan) const;

  /// The cost model's first choices. Ranking them takes tens of milliseconds, so the latest answers are kept.
  Shortlist shortlist(const Question& question);

  const Store& store_;
  const Devices& devices_;
  const Results& results_;
  jit::Compiler& compiler_;
  const jit::CubinCache& cubins_;

  std::mutex shortlists_mutex_;
  std::unordered_map<std::string, Shortlist> shortlists_;
  std::deque<std::string> shortlist_order_;
};

}  // namespace warptune::server
