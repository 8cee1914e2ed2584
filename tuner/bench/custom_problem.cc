// Checks, times and audits a user's kernel. Every launch, timed ones too, starts from the data of a case.
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/problem/problem.h"
#include "core/spec/cases.h"
#include "core/spec/definition.h"
#include "tuner/check/custom_case.h"

namespace warptune::tuner {
namespace {

std::string scalars_text(const v1::Problem& problem) {
  std::vector<std::string> words;
  for (const v1::Kernel::Scalar& scalar : problem.custom().definition().scalars())
    words.push_back(fmt::format("{}={:.9g}", scalar.name(), scalar.value()));
  return fmt::format("{}", fmt::join(words, " "));
}

class CustomProblem final : public OpenProblem {
 public:
  CustomProblem(GpuContext& gpu, Timer& timer, const v1::Problem& problem, const jit::Artifacts& artifacts)
      : gpu_(gpu),
        timer_(timer),
        artifacts_(artifacts),
        cases_(spec::problems_of_cases(problem)),
        memory_(affordable_copies() * copy_bytes_),
        usual_(gpu, problem_, artifacts) {
    for (int64_t at = 0; at < memory_.bytes(); at += copy_bytes_) copies_.emplace_back(problem_, memory_.data() + at);
  }

  void check(const Runnable& candidate) override { reject("", vote(candidate).dissent); }

  Vote vote(const Runnable& candidate) override {
    usual_.restore(copies_.front());
    reject("", usual_.fault_in_launch(candidate, copies_.front()));
    const CustomCase::Outputs outputs = usual_.inspect_outputs(copies_.front());
    reject("", outputs.fault);
    if (outputs.is_all_nan)
      reject("", "all of its output is NaN or unwritten, which proves nothing; give the inputs a range that suits it");
    return {outputs.nans, outputs.dissent};
  }

  void adopt(const Runnable& candidate) override {
    // Finite in every type, and unlike the poison, so that an element that it leaves unwritten fails its own check.
    constexpr unsigned char kOtherPoison = 0x5A;
    usual_.restore(copies_.front());
    usual_.restore_outputs(copies_.front(), kOtherPoison);
    reject("", usual_.fault_in_launch(candidate, copies_.front()));
    usual_.adopt(copies_.front());
  }

  void audit(const Runnable& candidate, TimedGraphs graphs, std::span<const Runnable> judges,
             AuditBudget& budget) override {
    audit_replays(gpu_, graphs, budget);
    is_dirty_ = true;
    if (std::ranges::any_of(kernel_.buffers(), is_random)) audit_small_change(candidate, budget);

    const std::vector<v1::Problem> other_scalars =
        has_more_cases() ? std::vector(cases_.begin() + 2, cases_.end()) : spec::with_other_scalars(problem_);
    const bool can_change =
        !other_scalars.empty() || std::ranges::any_of(kernel_.buffers(), is_random) || any_tensor(can_halve);
    const bool reseeds = (has_more_cases() || (can_change && !has_expected_data())) &&
                         has_room_for(copy_bytes_ + CustomCase::bytes_for(problem_));
    const bool moves = reseeds || has_room_for(copy_bytes_);
    const DeviceBuffer spare(moves ? copy_bytes_ + 2 * kShiftBytes : 0);
    const auto shifted = [&](int64_t bytes) {
      return moves ? CustomTensors(problem_, spare.data() + bytes) : copies_.back();
    };
    const CustomTensors moved = shifted(kShiftBytes), last = shifted(2 * kShiftBytes);
    if (reseeds) {
      audit_fresh_data(candidate, graphs.separated, judges, other_scalars, moved, budget);
    } else {
      audit_repeats(candidate, {{{&usual_, &copies_.front()}, {&usual_, &moved}}}, budget, 1);
    }
    usual_.restore(last);
    usual_.launch(candidate, last, gpu_.stream());
    budget.count(1);
    reject("at the end of the audit, at new addresses", usual_.inspect_outputs(last).any());
  }

  std::span<char> restore_first_copy() override {
    usual_.restore(copies_.front());
    return copies_.front().memory();
  }

  void launch_on_first_copy(const Runnable& candidate, CUstream stream) override {
    usual_.launch(candidate, copies_.front(), stream);
  }

  TimedGraph capture(const Runnable& candidate, Spacing spacing) override {
    const auto launch = [&](int64_t copy) { usual_.launch(candidate, copies_[copy], gpu_.stream()); };
    restore_first_copy();
    const double us = timer_.time_us([&] { launch(0); });
    const auto copies = static_cast<double>(copies_.size());
    if (usual_launches_ == 0)
      usual_launches_ = updates_in_place() ? copies : std::max(copies, std::min(kGraphLaunches, kGraphUs / us));
    return timer_.graph_of(static_cast<int64_t>(std::clamp(kLongestGraphUs / us, 1.0, usual_launches_)),
                           std::ssize(copies_), spacing, launch);
  }

  void prepare_replay() override {
    const bool is_dirty = std::exchange(is_dirty_, false);
    for (const CustomTensors& copy : copies_) is_dirty ? usual_.restore(copy) : usual_.restore_updated(copy);
  }

  void check_replay(int64_t copies, const std::function<void()>& replay) override {
    prepare_replay();
    for (const CustomTensors& copy : std::span(copies_).first(copies)) usual_.restore(copy);
    replay();
    for (const CustomTensors& copy : std::span(copies_).first(copies))
      reject("in the timed graph", usual_.inspect_outputs(copy).any());
  }

  /// A user's kernel may be bound by arithmetic, so the GPU always gets its full rest.
  [[nodiscard]] double intensity() const override { return 1; }

 private:
  using Buffer = v1::Kernel::Buffer;

  [[nodiscard]] bool updates_in_place() const {
    return std::ranges::count(kernel_.buffers(), Buffer::ACCESS_INOUT, &Buffer::access) > 0;
  }

  [[nodiscard]] bool any_tensor(bool (*test)(const v1::Problem&, int)) const {
    for (int index = 0; index < problem_.tensors_size(); ++index) {
      if (test(problem_, index)) return true;
    }
    return false;
  }

  /// Whether the client has made the audit's data.
  [[nodiscard]] bool has_more_cases() const { return cases_.size() > 1; }

  [[nodiscard]] CustomCase fresh_case(const v1::Problem& problem) const {
    if (has_more_cases()) return {gpu_, problem, artifacts_, &usual_};
    return {usual_, problem, {fresh_seed()}};
  }

  /// Expected data holds for the spec's own inputs alone.
  [[nodiscard]] bool has_expected_data() const { return std::ranges::any_of(kernel_.buffers(), &Buffer::has_expected); }

  /// In a timed graph, each launch that updates in place needs a copy of its own.
  [[nodiscard]] int64_t affordable_copies() const {
    constexpr int64_t kInPlaceBytes = int64_t{2} << 30, kInPlaceCopies = 16;
    const int64_t wanted = std::max(timer_.sets_for(problem_),
                                    updates_in_place() ? std::min(kInPlaceCopies, kInPlaceBytes / copy_bytes_) : 0);
    return std::min(wanted, 1 + spare_bytes_after(copy_bytes_ + CustomCase::bytes_for(problem_)) / 2 / copy_bytes_);
  }

  void reject(std::string_view occasion, const std::string& fault) {
    is_dirty_ |= !fault.empty();
    reject_fault(occasion, fault);
  }

  /// Launches on newly generated inputs at the timed addresses. The judges, and half of the repeats, get `moved`.
  void audit_fresh_data(const Runnable& candidate, const TimedGraph& graph, std::span<const Runnable> judges,
                        std::span<const v1::Problem> other_scalars, const CustomTensors& moved, AuditBudget& budget) {
    const auto verify_launch = [&](CustomCase expected, const std::string& occasion, std::string_view remedy) {
      expected.restore_but_outputs(copies_.front());
      expected.launch(candidate, copies_.front(), gpu_.stream());
      budget.count(1);
      const std::string fault = fault_by_judges(expected, judges, moved);
      reject(occasion, fault.empty() ? "" : fmt::format("{}; {}", fault, remedy));
    };
    for (const int scale_log2 : {4, 10, -10}) {
      if (!any_tensor(has_any_scale)) break;
      verify_launch({usual_, problem_, {fresh_seed(), scale_log2}},
                    fmt::format("on fresh data scaled by up to 2^{}", scale_log2),
                    "if it is meant for some values only, give its inputs a range");
      if (budget.is_late()) break;
    }
    for (const v1::Problem& other : other_scalars) {
      verify_launch(fresh_case(other), "on fresh data with " + scalars_text(other),
                    "if a scalar is meant to be fixed, write its value in quotes");
    }

    // No launch outside the graph has seen this data, so none can have done the graph's work.
    CustomCase fresh = fresh_case(cases_.at(has_more_cases() ? 1 : 0));
    fresh.restore_but_outputs(copies_.front());
    graph.replay(gpu_.stream());
    budget.count(1);
    reject("in the timed graph, on fresh data at the same addresses", fault_by_judges(fresh, judges, moved));

    // With two sets of data in turn, whatever a launch leaves in memory of its own is wrong for the next.
    budget.excuse_time_so_far();
    audit_repeats(candidate, {{{&usual_, &copies_.front()}, {&fresh, &moved}}}, budget, 0.6);
    audit_repeats(candidate, {{{&fresh, &copies_.front()}, {&usual_, &moved}}}, budget, 1);
  }

  /// Launches on data that differs from the usual in a few elements, and then on the usual with those stale results.
  void audit_small_change(const Runnable& candidate, AuditBudget& budget) {
    const CustomTensors& copy = copies_.front();
    usual_.restore(copy);
    for (int index = 0; index < problem_.tensors_size(); ++index) {
      if (is_random(kernel_.buffers(index)))
        regenerate_few_elements(gpu_, problem_, index, fresh_seed(), copy.at(index));
    }
    usual_.launch(candidate, copy, gpu_.stream());
    usual_.restore_but_outputs(copy);
    usual_.launch(candidate, copy, gpu_.stream());
    budget.count(1);
    reject("in the audit, after a few input elements changed", usual_.inspect_outputs(copy).any());
  }

  /// Checks the outputs that a launch on new data has left in the first copy. `fresh` then knows the right ones.
  std::string fault_by_judges(CustomCase& fresh, std::span<const Runnable> judges, const CustomTensors& spare) const {
    constexpr int kUnanimousEnough = 4;
    const CustomTensors& copy = copies_.front();
    const bool has_reference_kernel = kernel_.has_reference_call();
    int agreeing = 0, dissenting = 0;
    std::string dissent;
    for (const Runnable& judge : judges) {
      if (agreeing == kUnanimousEnough && dissenting == 0) break;
      fresh.restore(spare);
      fresh.launch(judge, spare, gpu_.stream());
      fresh.adopt(spare);
      // A reference kernel need not write the outputs that have an expression.
      const CustomCase::Outputs own = fresh.inspect_outputs(spare);
      if (own.is_all_nan || (!own.fault.empty() && !has_reference_kernel)) continue;
      const std::string differs = fresh.inspect_outputs(copy).any();
      if (has_reference_kernel) return differs;
      ++(differs.empty() ? agreeing : dissenting);
      if (dissent.empty()) dissent = differs;
    }
    // The candidate has a vote too, and must go on agreeing with itself.
    if (dissenting > agreeing)
      return fmt::format("it differs from {} of {} other configurations: {}", dissenting, agreeing + dissenting,
                         dissent);
    fresh.adopt(copy);
    return fresh.inspect_outputs(copy).any();
  }

  /// A copy of the tensors, and the data that it gets.
  struct AuditTarget {
    const CustomCase* expected;
    const CustomTensors* copy;
  };

  /// Launches over and over, on the targets in turn, and with outputs and scratch that start in several ways.
  void audit_repeats(const Runnable& candidate, const std::array<AuditTarget, 2>& targets, AuditBudget& budget,
                     double share) {
    constexpr std::array<unsigned char, 4> kFirstBytes = {CustomTensors::kPoison, 0x00, 0x3C, CustomTensors::kPoison};
    for (const auto& [expected, copy] : targets) expected->restore(*copy);
    for (size_t n = 0; n < 2 || budget.wants_more(share); ++n) {
      const auto& [expected, copy] = targets.at(n % 2);
      const size_t way = (n + 1) / 2 % kFirstBytes.size();
      expected->restore_outputs(*copy, kFirstBytes.at(way));
      if (way + 1 < kFirstBytes.size())
        gpu_.set_bytes(candidate.scratch.data(), kFirstBytes.at(way), candidate.scratch_bytes());
      expected->launch(candidate, *copy, gpu_.stream());
      budget.count(1);
      reject(
          fmt::format("in launch {} of the audit{}", budget.launches(), expected == &usual_ ? "" : ", on fresh data"),
          expected->inspect_outputs(*copy).any());
    }
    for (const auto& [expected, copy] : targets) reject("during the audit", expected->fault_beside_outputs(*copy));
  }

  GpuContext& gpu_;
  Timer& timer_;
  const jit::Artifacts& artifacts_;
  const std::vector<v1::Problem> cases_;
  const v1::Problem& problem_ = cases_.front();
  const v1::Kernel& kernel_ = problem_.custom().definition();
  const int64_t copy_bytes_ = CustomTensors::bytes_for(problem_);
  DeviceBuffer memory_;
  CustomCase usual_;
  std::vector<CustomTensors> copies_;
  bool is_dirty_ = true;  ///< The copies may hold other than the usual data.
  double usual_launches_ = 0;
};

}  // namespace

std::unique_ptr<OpenProblem> open_custom(GpuContext& gpu, Timer& timer, const v1::Problem& problem,
                                         const jit::Artifacts& artifacts) {
  return std::make_unique<CustomProblem>(gpu, timer, problem, artifacts);
}

}  // namespace warptune::tuner
