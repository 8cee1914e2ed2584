// Finds the fastest correct candidate for one problem on one bench.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "kernels/jit/compiler.h"
#include "tuner/bench/bench.h"
#include "tuner/search/strategy/strategy.h"

namespace warptune::tuner {

using strategy::parse_strategy;
using strategy::Strategy;

struct SearchProgress {
  int tried = 0;
  int planned = 0;
  std::optional<double> best_us;
  v1::Trial latest;
};

struct SearchOptions {
  /// No new candidate is tried after this, once one has passed. The race of those that were tried still runs.
  std::chrono::duration<double> budget{30};
  Strategy strategy = Strategy::kGuided;
  int trials = 0;  ///< The most own candidates to try, or 0 for any number.
  uint64_t seed = 0;
  v1::Objective objective = v1::OBJECTIVE_TIME;
  bool races_libraries = true;
  bool audits = true;  ///< It is false for a search whose winner only becomes a candidate of another search.
  /// How long an audit may take to verify enough launches, where its share of the search's time is too short for that.
  std::chrono::duration<double> longest_audit{1};
  /// These are tried first, if they fit. Earlier winners are an example.
  std::vector<v1::Candidate> hints;
  /// The stored winners. Where they are tried, they reach the final, and lose it only by more than the noise.
  std::vector<v1::Candidate> incumbents;
  /// If it is set, it is the only own kernel that is tried, as `warptune bench` asks.
  std::optional<v1::Candidate> only;
  /// What earlier searches of this problem measured. Unless it is a hint, an unchanged candidate is not tried again.
  std::vector<v1::Trial> known;

  // These two apply only to a custom kernel.
  /// The best built-in kernel for the problem that it computes, if that is known. Otherwise one is searched for.
  std::optional<v1::Candidate> rival;
  /// An earlier revision and its configuration, to compare the winner with.
  std::optional<std::pair<v1::Problem, v1::Candidate>> against;

  /// How long to wait before a disturbed final is run again. It doubles each time.
  std::chrono::milliseconds retry_delay{250};
  /// Acts as the end of the budget, except that it does not wait for a candidate to pass.
  std::stop_token stop;
  std::function<void(const SearchProgress&)> on_progress;
};

struct SearchOutcome {
  v1::Result result;  ///< Has neither `own` nor `library` if nothing passed.
  std::vector<v1::Trial> trials;
  std::string common_failure;  ///< Why nothing passed, if no single trial is to blame.
};

/// Throws what the bench and the catalog throw, except for a candidate's own failure, which becomes a trial.
SearchOutcome search(const v1::Problem& problem, const SearchOptions& options, Bench& bench, jit::Compiler& compiler);

/// Whether an earlier search's result still stands for a custom problem: the options leave nothing new to try.
bool has_nothing_new(const v1::Problem& problem, const v1::Device& device, const SearchOptions& options);

/// What a result of this problem has as its `compiler`.
std::string compiler_for(const v1::Problem& problem);

/// Asks for the cubins that a search of `problem` will start with, and returns without waiting for them.
void compile_ahead(const v1::Problem& problem, const v1::Device& device, jit::Compiler& compiler,
                   const std::stop_token& stop);

/// Compiles the `count` best-predicted candidates and runs none. Each trial has its resources or a compile failure.
std::vector<v1::Trial> compile_only(const v1::Problem& problem, const v1::Device& device, jit::Compiler& compiler,
                                    int count);

}  // namespace warptune::tuner
