// One problem of a job, from its search to what is stored.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "server/base/metrics.h"
#include "server/jobs/board.h"
#include "server/jobs/task.h"

namespace warptune::server {

/// What every job works with.
struct Workshop {
  Store& store;
  const Results& results;
  Board& board;
  jit::Compiler& compiler;
  const CustomFiles& files;
  const tuner::Archive& archive;
  Metrics& metrics;
};

struct Assignment {
  const Task& task;
  JobStep step;
  std::chrono::duration<double> budget;
  std::stop_token stop;
  /// Asked once it is stopped: whether the job is over, so that the best so far is all that it will get.
  std::function<bool()> is_given_up;
};

/// Searches the problem, stores what comes of it, and shows the progress on the board.
class StepRun {
 public:
  struct Ending {
    bool is_settled = false;  ///< It has a result or an error, and was not stopped first.
    int64_t result_id = 0;    ///< Of a whole search.
  };

  /// The references must outlive this object.
  StepRun(const Workshop& workshop, Assignment assignment);

  /// `gpu` is null for a task that has no GPUs.
  /// Throws if the job cannot go on: the device is lost, or the database is damaged.
  Ending run(tuner::Bench* gpu);

 private:
  /// Does `work` again and again while the database is full or locked, unless the job is stopped.
  void patiently(const std::function<void()>& work) const;

  /// Begins again if the cache has lost a file of a custom kernel on the way.
  Ending search_with_files(tuner::Bench& bench);
  Ending search(tuner::Bench& bench);
  [[nodiscard]] tuner::SearchOptions search_options() const;
  tuner::SearchOutcome search_with_journal(tuner::SearchOptions options, tuner::Bench& bench);
  void show(const tuner::SearchProgress& progress) const;

  void keep_best_so_far(tuner::SearchOutcome outcome);
  /// Returns the result's id, or 0 if there is none.
  int64_t keep(const tuner::SearchOutcome& outcome);

  /// For a problem that can be neither run nor replayed.
  void compile_and_refuse();
  [[nodiscard]] std::string replay_hint() const;

  void add_error(const Error& error, const std::vector<v1::Trial>& compiled = {});

  const Workshop& workshop_;
  const Assignment assignment_;
  const Task& task_ = assignment_.task;
  const JobStep& step_ = assignment_.step;
  const std::stop_token& stop_ = assignment_.stop;
  const v1::Problem& problem_ = task_.problems[step_.position];
  std::set<std::string> crashed_before_stop_;  ///< Identities.
};

}  // namespace warptune::server
