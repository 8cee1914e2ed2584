// One job, from its first problem to its last.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>

#include "server/jobs/board.h"
#include "server/jobs/task.h"

namespace warptune::server {

/// What every job works with.
struct Workshop {
  Store& store;
  const Results& results;
  Board& board;
  jit::Compiler& compiler;
  const tuner::Archive& archive;
};

/// Searches each problem in turn, stores what comes of it, and shows the progress on the board.
class JobRun {
 public:
  /// `gpu_bench` is called only for a task that has GPUs. The references must outlive this object.
  JobRun(const Workshop& workshop, int64_t id, Task& task, std::function<tuner::Bench&()> gpu_bench,
         std::stop_token stop);

  /// Returns whether every problem has a result or an error: false if it was stopped first.
  /// Throws if the job cannot go on: the device is lost, or the database cannot be written.
  bool run();

  /// What the job fails with, if any problem had an error.
  [[nodiscard]] std::optional<Error> failure() const;

 private:
  /// These return false if the search was cut short.
  bool settle(size_t index);
  bool search(size_t index, tuner::Bench& bench);

  [[nodiscard]] tuner::SearchOptions search_options(size_t index) const;
  void keep_best_so_far(const v1::Problem& problem, tuner::SearchOutcome outcome);
  void keep(const v1::Problem& problem, const tuner::SearchOutcome& outcome);

  /// For a problem that can be neither run nor replayed.
  void compile_and_refuse(const v1::Problem& problem);
  [[nodiscard]] std::string replay_hint(const v1::Problem& problem) const;

  void add_error(const v1::Problem& problem, const Error& error, const std::vector<v1::Trial>& compiled = {});

  const Workshop& workshop_;
  const int64_t id_;
  Task& task_;
  const std::function<tuner::Bench&()> gpu_bench_;
  const std::stop_token stop_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();

  int error_count_ = 0;
  v1::ProblemError first_error_;
};

}  // namespace warptune::server
