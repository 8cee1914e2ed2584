// The candidates of one search, and the ways to measure them: one at a time, or in a race.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "kernels/family/plan.h"
#include "tuner/search/search.h"

namespace warptune::tuner {

/// A candidate on its way through the compiler, the check and the timer.
struct Contestant {
  /// Plans it and asks for its cubins. A custom one that cannot be planned has failed.
  Contestant(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate,
             jit::Compiler& compiler, jit::Urgency urgency, const std::stop_token& stop);
  /// For a launch that is no candidate.
  Contestant(kernels::Plan plan, jit::Compiler& compiler);

  [[nodiscard]] bool is_compiled(std::chrono::milliseconds patience) const;
  /// Waits for its cubins, and records a compile failure if one is unfit.
  void collect_cubins();
  void record_failure(v1::Failure::Kind kind, const std::string& reason);

  [[nodiscard]] bool is_library() const;
  /// The median of its `joules`, or infinity.
  [[nodiscard]] double energy() const;
  [[nodiscard]] bool is_standing() const { return !samples.empty() && !trial.has_failure(); }
  /// Whether the two run the same compiled code.
  [[nodiscard]] bool shares_cubins_with(const Contestant& other) const;

  /// With its samples so far.
  [[nodiscard]] v1::Trial timed_trial() const;

  Entrant entrant;
  v1::Trial trial;
  std::vector<jit::PendingCubin> pending;
  bool tried = false;
  bool is_audited = false;
  std::vector<double> samples;
  std::vector<double> joules;
  double latest_us = 0;  ///< The median of its latest screening or race.
};

/// Fastest first, once it has been measured.
using Field = std::vector<Contestant*>;

class Contest {
 public:
  Contest(const v1::Problem& problem, const SearchOptions& options, Bench& bench, jit::Compiler& compiler);
  ~Contest();
  Contest(const Contest&) = delete;
  Contest& operator=(const Contest&) = delete;

  /// Checks and briefly times those that are new, as their cubins arrive and while the budget lasts.
  /// Returns those among `candidates` that are standing.
  Field screen(std::span<const v1::Candidate> candidates);

  /// Starts to compile a candidate of this problem, or of one with the same signature. Null if it has entered before.
  Contestant* enter(const v1::Problem& problem, const v1::Candidate& candidate);

  /// Takes the first of `waiting` that is compiled, after a short wait. Null if there is none yet.
  static Contestant* take_compiled(Field& waiting);

  /// Checks it and briefly times it. `check` stands in for the bench's, and throws CandidateFailure likewise.
  void try_out(Contestant& contestant, const std::function<void()>& check = {});

  /// Times one whose outputs have turned out to be right after all.
  void reinstate(Contestant& contestant);

  /// Audits those of `ranking` in turn until one passes, and returns whether that was the first.
  /// `judges_of` names the others that vote on a contestant's outputs.
  bool audit_first(const Field& ranking,
                   const std::function<std::vector<const Entrant*>(const Contestant&)>& judges_of = {});

  /// The `size` that use the least energy, among as many of a field's fastest as the rest of the budget allows.
  Field least_hungry(const Field& field, size_t size);

  /// Times the first `size` of a field in turn, dropping the clearly slower ones. Returns all that ran and still stand.
  Field race(Field field, size_t size, int rounds);

  /// Times the field afresh, dropping none, and keeps only these samples. Returns it best first, by the objective.
  /// It is run again, twice at most, if the GPU was shared or throttled.
  Field run_final(const Field& field);

  /// The field, and the incumbents that are standing.
  Field with_incumbents(Field field);

  /// Extends the budget, if less than this is left of it.
  void leave_time(std::chrono::duration<double> least) { budget_ = std::max(budget_, elapsed() + least); }

  [[nodiscard]] Field standing(bool libraries);
  [[nodiscard]] bool is_out_of_time() const;
  [[nodiscard]] std::chrono::duration<double> elapsed() const;
  /// Of those that were tried.
  [[nodiscard]] std::vector<v1::Trial> trials() const;
  /// The trials, and a result that lacks only its winners.
  [[nodiscard]] SearchOutcome outcome(const Field& finalists);

 private:
  [[nodiscard]] std::chrono::duration<double> closing_time() const;
  void check_and_time(Contestant& contestant, const std::function<void()>& check);
  void measure_energy(Contestant& contestant);
  std::optional<double> sample(Contestant& contestant);
  Field time_afresh(const Field& field);
  void favour_incumbents(Field& order);
  [[nodiscard]] v1::Timing cost_of(const Contestant& contestant) const;
  Field interleave(const Field& field, int rounds, bool drops);

  const v1::Problem& problem_;
  const SearchOptions& options_;
  Bench& bench_;
  jit::Compiler& compiler_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::duration<double> budget_ = options_.budget;
  std::stop_source abandoned_;  ///< Drops the compiles that nobody will wait for.
  std::deque<Contestant> contestants_;
  std::map<std::string, Contestant*> by_identity_;
  std::map<std::string, std::string> known_digests_;  ///< By identity.
  int own_tried_ = 0;
  std::chrono::duration<double> audit_time_{0};
  SearchProgress progress_;
  v1::Conditions conditions_;  ///< After the final.
  std::optional<double> best_own_us_;
};

}  // namespace warptune::tuner
