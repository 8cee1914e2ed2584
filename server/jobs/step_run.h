// One problem of a job, from its search to what is stored.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "server/jobs/task.h"
#include "server/results/replacement.h"

namespace warptune::server {

/// One step of a job, with its budget.
struct Assignment {
  const Task& task;
  JobStep step;
  std::chrono::duration<double> budget;
  std::stop_token stop;
  /// Asked once it is stopped: whether the job is over, so that the best so far is all that it will get.
  std::function<bool()> is_given_up;
};

/// Searches the problem, stores what comes of it, and reports the progress to the tracker.
class StepRun {
 public:
  struct Ending {
    bool is_finished = false;  ///< It has a result or an error, and was not stopped first.
    int64_t result_id = 0;     ///< It is set if a whole search gave a result.
  };

  /// The references must outlive this object.
  StepRun(const JobContext& context, Assignment assignment);

  /// `gpu` is null for a task that has no GPUs.
  /// Throws if the job cannot go on: the device is lost, or the database is damaged.
  Ending run(tuner::Bench* gpu);

 private:
  /// Does `work` again and again while the database is full or locked, unless the job is stopped.
  void retry_while_storage_fails(const std::function<void()>& work) const;

  /// Begins again if the cache has lost a file of a custom kernel on the way.
  Ending search_with_files(tuner::Bench& bench);
  Ending search(tuner::Bench& bench);
  /// A replay's is that of the recorded search.
  [[nodiscard]] v1::TimingMethod timing_method() const;
  [[nodiscard]] tuner::SearchOptions search_options() const;
  tuner::SearchOutcome search_with_journal(tuner::SearchOptions options, tuner::Bench& bench);
  void show(const tuner::SearchProgress& progress) const;

  [[nodiscard]] bool replaces_all(const std::vector<v1::Result>& incumbents, Challenger::Origin origin,
                                  const tuner::SearchOutcome& outcome) const;
  /// Stores this step's search, and returns its id.
  int64_t store(const v1::Result& result, std::span<const v1::Trial> trials, Outcome outcome);
  void keep_best_so_far(tuner::SearchOutcome outcome);
  /// Returns the result's id, or 0 if there is none.
  int64_t keep(const tuner::SearchOutcome& outcome);

  /// Reports a problem that can be neither run nor replayed, after compiling a few candidates.
  void compile_and_refuse();
  [[nodiscard]] std::string replay_hint() const;

  void add_error(const Error& error, const std::vector<v1::Trial>& compiled = {});

  const JobContext& context_;
  const Assignment assignment_;
  const Task& task_ = assignment_.task;
  const JobStep& step_ = assignment_.step;
  const std::stop_token& stop_ = assignment_.stop;
  const v1::Problem& problem_ = task_.problems[step_.position];
  std::set<std::string> crashed_before_stop_;  ///< It holds tuner::identity_of each.
};

}  // namespace warptune::server
