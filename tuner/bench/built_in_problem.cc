// Checks, times and audits the candidates of a problem that has a built-in reference.
#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "core/problem/problem.h"
#include "tuner/check/checker.h"

namespace warptune::tuner {
namespace {

using reference::Pattern;

constexpr InputData kIntegerData{Pattern::kIntegers, 1}, kTimedData{Pattern::kNormal, 0};

std::string words_for(const v1::Problem& problem, const InputData& data) {
  if (problem.has_moe()) return data.seed == 0 ? "the timed routes" : "hostile routes";  // Its data is always normal.
  if (data.pattern == Pattern::kIntegers) return "small integers";
  return data.scale_log2 == 0 ? "normal data" : "normal data at other scales";
}

class BuiltInProblem final : public OpenProblem {
 public:
  BuiltInProblem(GpuContext& gpu, Timer& timer, v1::Problem problem, Tolerance tolerance)
      : gpu_(gpu), timer_(timer), problem_(std::move(problem)) {
    const int64_t count = affordable_sets();
    memory_ = DeviceBuffer(count * set_bytes_);
    for (int64_t n = 0; n < count; ++n) sets_.emplace_back(problem_, memory_.data() + n * set_bytes_);
    if (!has_accumulator(problem_)) {
      for (TensorSet& set : sets_) set.fill(gpu, kTimedData);
      copy_us_ = timer.copy_us(problem_, memory_.span());
    }
    // The last set is for the check on integers alone, unless it is the only one.
    timed_ = std::span(sets_).first(std::max<int64_t>(count - 1, 1));
    for (TensorSet& set : timed_.subspan(1)) set.fill(gpu, kTimedData);
    checker_.emplace(gpu, problem_, tolerance);
    integer_case_ = pristine_case(sets_.back(), kIntegerData);
    timed_case_ = pristine_case(sets_.front(), kTimedData);
  }

  void check(const Runnable& candidate) override {
    check_on(sets_.back(), integer_case_, candidate);
    check_on(sets_.front(), timed_case_, candidate);
  }

  void audit(const Runnable& candidate, TimedGraphs graphs, std::span<const Runnable> /*judges*/,
             AuditBudget& budget) override {
    for (TensorSet& set : timed_) set.fill(gpu_, kTimedData);
    audit_replays(gpu_, graphs, budget);

    const bool has_room = has_room_for(set_bytes_ + Checker::bytes_for(problem_));
    const DeviceBuffer spare(has_room ? set_bytes_ + 2 * kShiftBytes : 0);
    audit_fresh_data(candidate, graphs.separated, has_room ? spare.data() + kShiftBytes : nullptr, budget);

    std::vector<AuditTarget> targets = {{&sets_.front(), &timed_case_}};
    if (sets_.size() > 1) targets.push_back({&sets_.back(), &integer_case_});
    for (const auto& [set, expected] : targets) set->fill(gpu_, expected->data);
    audit_repeats(candidate, targets, budget, 1);

    if (!has_room) return;
    TensorSet last(problem_, spare.data() + 2 * kShiftBytes);
    last.fill(gpu_, kIntegerData);
    launch_on(last, candidate);
    verify({&last, &integer_case_}, budget, ", at new addresses");
  }

  std::span<char> restore_first_copy() override {
    sets_.front().fill(gpu_, kTimedData);
    return {memory_.data(), static_cast<size_t>(set_bytes_)};
  }

  void launch_on_first_copy(const Runnable& candidate, CUstream stream) override {
    candidate.launch(sets_.front().tensors(), scalars_, stream);
  }

  TimedGraph capture(const Runnable& candidate, Spacing spacing) override {
    prepare_replay();
    return timer_.capture(problem_, std::ssize(timed_), spacing,
                          [&](int64_t copy) { candidate.launch(timed_[copy].tensors(), scalars_, gpu_.stream()); });
  }

  void prepare_replay() override {
    if (sets_.front().data() != kTimedData) restore_first_copy();
  }

  void check_replay(int64_t copies, const std::function<void()>& replay) override {
    prepare_replay();
    for (const TensorSet& set : timed_.first(copies)) set.restore_output(gpu_);
    replay();
    for (TensorSet& set : timed_.first(copies))
      reject(set, "in the timed graph", checker_->fault_in_output(set, timed_case_));
  }

  [[nodiscard]] double intensity() const override { return timer_.intensity_of(problem_); }
  [[nodiscard]] double copy_us() const override { return copy_us_; }

 private:
  [[nodiscard]] int64_t affordable_sets() const {
    const int64_t spare = spare_bytes_after(set_bytes_ + Checker::bytes_for(problem_)) -
                          std::min(problem_.workspace_bytes(), GpuContext::free_bytes() / 4);
    return std::clamp<int64_t>(1 + spare / set_bytes_, 1, timer_.sets_for(problem_) + 1);
  }

  Checker::Case pristine_case(TensorSet& set, const InputData& data) {
    set.fill(gpu_, data);
    Checker::Case made = checker_->case_of(set);
    checker_->fault_beside_output(set, made);
    return made;
  }

  /// A faulty launch may have left anything behind.
  void clean_up(TensorSet& set) {
    gpu_.discard_counters();
    set.fill(gpu_, set.data());
  }

  void reject(TensorSet& set, std::string_view occasion, const std::string& fault) {
    if (!fault.empty()) clean_up(set);
    reject_fault(occasion, fault);
  }

  void check_on(TensorSet& set, Checker::Case& expected, const Runnable& candidate) {
    if (set.data() != expected.data) set.fill(gpu_, expected.data);
    std::string fault = checker_->fault_in_launch(candidate, set, expected);
    // Another candidate may have corrupted the inputs while it was timed. That must not be held against this one.
    if (!fault.empty() && !checker_->fault_beside_output(set, expected).empty()) {
      clean_up(set);
      fault = checker_->fault_in_launch(candidate, set, expected);
    }
    reject(set, "on " + words_for(problem_, expected.data), fault);
  }

  /// A set, and what its output must be.
  struct AuditTarget {
    TensorSet* set;
    Checker::Case* expected;
  };

  void launch_on(const TensorSet& set, const Runnable& candidate) const {
    candidate.launch(set.tensors(), scalars_, gpu_.stream());
  }

  void verify(const AuditTarget& target, AuditBudget& budget, std::string_view how = "") {
    const std::string fault = checker_->fault_in_output(*target.set, *target.expected);
    budget.count(1);
    if (fault.empty()) return;
    reject(*target.set,
           fmt::format("in launch {} of the audit, on {}{}", budget.launches(), words_for(problem_, target.set->data()),
                       how),
           fault);
  }

  /// One set lies where the timed launches had theirs, and one in `spare`, if that is not null.
  void audit_fresh_data(const Runnable& candidate, const TimedGraph& graph, char* spare, AuditBudget& budget) {
    constexpr int kScaleLog2 = 8;
    std::optional<TensorSet> moved;
    std::array<Checker::Case, 2> cases;
    std::vector<AuditTarget> targets = {{&sets_.front(), &cases.front()}};
    if (spare != nullptr) {
      moved.emplace(problem_, spare).fill(gpu_, kIntegerData);
      targets.push_back({&*moved, &cases.back()});
    }
    for (const bool is_first : {true, false}) {
      const std::array<InputData, 2> inputs = {{{Pattern::kNormal, fresh_seed(), is_first ? kScaleLog2 : -kScaleLog2},
                                                {is_first ? Pattern::kIntegers : Pattern::kNormal, fresh_seed()}}};
      for (size_t index = 0; const AuditTarget& target : targets) {
        const InputData& data = inputs.at(index++);
        const bool changes_little = is_first && &target == &targets.back();
        if (changes_little) {
          target.set->replace_inputs(gpu_, data);
          target.set->change_few_inputs(gpu_, fresh_seed());
        }
        launch_on(*target.set, candidate);
        target.set->replace_inputs(gpu_, data);
        *target.expected = checker_->quick_case_of(*target.set);
        // No launch outside the graph has seen this data, so none can have done the graph's work.
        const bool replays = !is_first && &target == &targets.front();
        replays ? graph.replay(gpu_.stream()) : launch_on(*target.set, candidate);
        verify(target, budget,
               replays          ? " from a fresh seed, in the timed graph"
               : changes_little ? " from a fresh seed, after a few input elements changed"
                                : " from a fresh seed, with a stale output");
        checker_->fault_beside_output(*target.set, *target.expected);
      }
      // A rare fault could hide among the elements that a sample leaves out.
      audit_repeats(candidate, targets, budget, !checker_->quick_cases_are_whole() ? 0 : is_first ? 0.4 : 0.7);
    }
  }

  /// Launches on the targets in turn, so that the scratch holds another's stale results, or else poison.
  void audit_repeats(const Runnable& candidate, const std::vector<AuditTarget>& targets, AuditBudget& budget,
                     double share) {
    for (size_t n = 0; budget.wants_more(share); ++n) {
      const AuditTarget& target = targets[n % targets.size()];
      target.set->restore_output(gpu_);
      if (targets.size() == 1 || n % 8 < 2) gpu_.set_bytes(candidate.scratch.data(), 0xFF, candidate.scratch_bytes());
      launch_on(*target.set, candidate);
      verify(target, budget);
    }
    for (const auto& [set, expected] : targets)
      reject(*set, "during the audit", checker_->fault_beside_output(*set, *expected));
  }

  GpuContext& gpu_;
  Timer& timer_;
  const v1::Problem problem_;
  const int64_t set_bytes_ = TensorSet::bytes_for(problem_);
  const std::vector<double> scalars_ = scalars_for(problem_);
  double copy_us_ = 0;
  DeviceBuffer memory_;
  std::vector<TensorSet> sets_;
  std::span<TensorSet> timed_;
  std::optional<Checker> checker_;
  Checker::Case integer_case_, timed_case_;
};

}  // namespace

std::unique_ptr<OpenProblem> open_built_in(GpuContext& gpu, Timer& timer, const v1::Problem& problem,
                                           Tolerance tolerance) {
  return std::make_unique<BuiltInProblem>(gpu, timer, problem, tolerance);
}

}  // namespace warptune::tuner
