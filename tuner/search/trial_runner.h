// The trials of one search, and the ways to measure them: one at a time, or in a race.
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

/// Only own kernels and libraries can win and are stored as trials. The others are timed for comparison.
enum class TrialRole {
  kOwn,
  kLibrary,
  kRival,  ///< A built-in kernel or a library, on the problem that a custom kernel computes.
  kEarlierRevision,
};

/// A candidate on its way through the compiler, the check and the timer.
struct TrialState {
  /// Plans the candidate and requests its cubins.
  void start(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate,
             jit::Compiler& compiler, const std::stop_token& stop = {});
  /// Requests the cubins of a launch that is planned already.
  void start(kernels::Plan plan, jit::Compiler& compiler, const std::stop_token& stop = {});

  [[nodiscard]] bool is_compiled(std::chrono::milliseconds timeout) const;
  /// Waits for its cubins, and records a compile failure if one has a defect.
  void collect_cubins();
  void record_failure(v1::Failure::Kind kind, const std::string& reason);
  /// Does `work`. If that throws a CandidateFailure, it records the failure and returns false.
  bool attempt(const std::function<void()>& work);

  [[nodiscard]] bool is_library() const;
  [[nodiscard]] bool can_win() const { return role == TrialRole::kOwn || role == TrialRole::kLibrary; }
  [[nodiscard]] bool has_passed() const { return !samples.empty() && !record.has_failure(); }
  /// The median of its `joules`, or infinity if there are none.
  [[nodiscard]] double energy() const;
  /// Whether the two run the same compiled code.
  [[nodiscard]] bool shares_cubins_with(const TrialState& other) const;
  /// The record, with the samples that it has so far.
  [[nodiscard]] v1::Trial timed_record() const;

  TrialRole role = TrialRole::kOwn;
  CompiledCandidate compiled;
  v1::Trial record;
  std::vector<jit::PendingCubin> pending;
  bool is_tried = false;
  bool is_audited = false;
  std::vector<double> samples;
  std::vector<double> joules;
  double latest_us = 0;  ///< The median of its latest screening or race.
};

using TrialList = std::vector<TrialState*>;

/// The trials of the list that have passed, fastest first.
TrialList ranked(TrialList trials);

/// The first `count` trials of the list, or all if it has fewer.
TrialList first_of(TrialList trials, size_t count);

/// Decides whether a candidate's outputs are right. This base class leaves that to the bench's reference.
class Oracle {
 public:
  /// `name` becomes the result's `reference`.
  explicit Oracle(Bench& bench, std::string name = "") : bench_(bench), name_(std::move(name)) {}
  virtual ~Oracle() = default;

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Throws a CandidateFailure if the outputs are wrong.
  virtual void check(TrialState& trial) { bench_.check(trial.compiled); }
  /// It is called after each trial, passed or failed, and may revise earlier decisions.
  virtual void after_trial(const TrialState& /*trial*/) {}
  /// Makes the decisions final. If no candidate can be trusted, it fails them all and returns the reason.
  virtual std::string conclude() { return ""; }
  /// The kernels that give the expected outputs on new data when this trial is audited.
  [[nodiscard]] virtual std::vector<const CompiledCandidate*> judges_of(const TrialState& /*trial*/) const {
    return {};
  }

 protected:
  Bench& bench_;

 private:
  std::string name_;
};

class TrialRunner {
 public:
  TrialRunner(const v1::Problem& problem, const SearchOptions& options, Bench& bench, jit::Compiler& compiler);
  ~TrialRunner() { abandoned_.request_stop(); }
  TrialRunner(const TrialRunner&) = delete;
  TrialRunner& operator=(const TrialRunner&) = delete;

  /// It must be called before any candidate is tried.
  void judge_by(Oracle& oracle) { oracle_ = &oracle; }

  /// Starts to compile a candidate of `owner`, which is this problem or has its signature. Null if it was added before.
  TrialState* add(const v1::Problem& owner, const v1::Candidate& candidate, TrialRole role);

  /// Removes and returns the first of `waiting` that is compiled, after a short wait. Null if there is none yet.
  static TrialState* take_compiled(TrialList& waiting);

  /// Checks the candidate and briefly times it.
  void try_out(TrialState& trial);

  /// Adds the candidates that are new, and tries them as their cubins arrive and while the budget lasts.
  /// Returns those among `candidates` that have passed, fastest first.
  TrialList screen(std::span<const v1::Candidate> candidates);

  /// Tries those of the screened `candidates` that the budget cut off, if they are predicted to beat the best so far.
  void try_promising(std::span<const v1::Candidate> candidates);

  /// Checks and times a failed trial again, because its outputs have turned out to be right after all.
  void reinstate(TrialState& trial);

  /// Times the first `size` trials in turn, and drops the clearly slower ones. Returns all that passed, fastest first.
  TrialList race(const TrialList& trials, size_t size, int rounds);

  /// The `size` trials that use the least energy, among as many of the fastest as the rest of the budget allows.
  TrialList lowest_energy(const TrialList& trials, size_t size);

  /// The list, followed by the stored winners that have passed and are not in it.
  TrialList with_incumbents(TrialList trials);

  /// Times the finalists afresh, drops none, and keeps only these samples. Returns those that passed, best first by the
  /// objective. It is run again, twice at most, if the GPU was shared or throttled.
  TrialList run_final(const TrialList& finalists);

  /// Audits `best`, and returns whether it passed. If not, it audits the next fastest of that role until one does.
  bool audit(TrialState& best);

  /// Runs a short search of another problem on the same bench, with no libraries and no audit. Returns its winner.
  std::optional<v1::Candidate> best_own_kernel(const v1::Problem& other, std::chrono::duration<double> budget);

  /// Extends the budget, if less than this is left of it.
  void leave_time(std::chrono::duration<double> least) { budget_ = std::max(budget_, elapsed() + least); }

  /// The trials of this role that have passed, fastest first.
  [[nodiscard]] TrialList passed(TrialRole role);
  [[nodiscard]] bool is_out_of_time() const;
  [[nodiscard]] std::chrono::duration<double> elapsed() const { return std::chrono::steady_clock::now() - start_; }
  /// The trials and the result. `order` has the finalists that can win, best first.
  [[nodiscard]] SearchOutcome outcome(const TrialList& order) const;

  const v1::Problem& problem;
  const SearchOptions& options;
  Bench& bench;
  jit::Compiler& compiler;

 private:
  [[nodiscard]] bool must_end() const;
  [[nodiscard]] std::chrono::duration<double> closing_time() const;
  void time_briefly(TrialState& trial);
  bool sample(TrialState& trial);
  void measure_energy(TrialState& trial);
  TrialList time_afresh(const TrialList& finalists);
  TrialList break_tie(TrialList order);
  void favour_incumbents(TrialList& order);
  [[nodiscard]] v1::Timing cost_of(const TrialState& trial) const;
  TrialList interleave(const TrialList& trials, int rounds, bool drops);

  Oracle* oracle_ = nullptr;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::duration<double> budget_ = options.budget;
  std::stop_source abandoned_;  ///< It cancels the compiles that nobody will wait for.
  std::deque<TrialState> trials_;
  std::map<std::string, TrialState*> by_identity_;
  std::map<std::string, std::string> known_digests_;  ///< The launches that earlier searches measured, by identity.
  int own_tried_ = 0;
  std::chrono::duration<double> audit_time_{0};
  SearchProgress progress_;
  v1::Conditions conditions_;  ///< They are read after the final.
  std::optional<double> best_own_us_;
};

}  // namespace warptune::tuner
