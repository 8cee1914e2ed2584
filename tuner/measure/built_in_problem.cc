#include <algorithm>
#include <optional>

#include "kernels/support/fail.h"
#include "tuner/measure/checker.h"
#include "tuner/measure/open_problem.h"

namespace warptune::tuner {
namespace {

class BuiltInProblem final : public OpenProblem {
 public:
  BuiltInProblem(Workshop& workshop, Timer& timer, v1::Problem problem, Tolerance tolerance)
      : workshop_(workshop), timer_(timer), problem_(std::move(problem)) {
    const int64_t set_bytes = TensorSet::bytes_for(problem_);
    const int64_t count = affordable_sets(set_bytes);
    memory_ = DeviceBuffer(count * set_bytes);
    for (int64_t n = 0; n < count; ++n) sets_.emplace_back(problem_, memory_.data() + n * set_bytes, n);
    if (problem_.has_elementwise()) {
      for (TensorSet& set : sets_) set.fill(workshop, reference::Pattern::kNormal);
      copy_us_ = timer.copy_us(problem_, {memory_.data(), static_cast<size_t>(memory_.bytes())});
    }
    // The last set is for the check on integers alone, unless it is the only one.
    timed_ = std::span(sets_).first(std::max<int64_t>(count - 1, 1));
    for (TensorSet& set : timed_.subspan(1)) set.fill(workshop, reference::Pattern::kNormal);
    checker_.emplace(workshop, problem_, sets_.back(), sets_.front(), tolerance);
  }

  void check(const launch::Launcher& launcher, const DeviceBuffer& scratch) override {
    checker_->check(launcher, scratch);
  }

  void adopt(const launch::Launcher& /*launcher*/, const DeviceBuffer& /*scratch*/) override {
    fail(Code::kInvalidArgument, "{} has a reference of its own; name no other", problem_.text());
  }

  Rotation capture(const launch::Launcher& launcher, const DeviceBuffer& scratch) override {
    prepare_replay();
    return timer_.capture(problem_, launcher, timed_, scratch);
  }

  void prepare_replay() override {
    if (sets_.front().pattern() != reference::Pattern::kNormal)
      sets_.front().fill(workshop_, reference::Pattern::kNormal);
  }

  [[nodiscard]] double intensity() const override { return timer_.intensity_of(problem_); }
  [[nodiscard]] double copy_us() const override { return copy_us_; }

 private:
  [[nodiscard]] int64_t affordable_sets(int64_t set_bytes) const {
    const int64_t spare = spare_bytes_after(set_bytes + Checker::bytes_for(problem_)) -
                          std::min(problem_.workspace_bytes(), Workshop::free_bytes() / 4);
    return std::clamp<int64_t>(1 + spare / set_bytes, 1, timer_.sets_for(problem_) + 1);
  }

  Workshop& workshop_;
  Timer& timer_;
  v1::Problem problem_;
  double copy_us_ = 0;
  DeviceBuffer memory_;
  std::vector<TensorSet> sets_;
  std::span<TensorSet> timed_;
  std::optional<Checker> checker_;
};

}  // namespace

int64_t spare_bytes_after(int64_t bytes) {
  const int64_t free = Workshop::free_bytes(), needed = bytes + kReservedBytes;
  if (needed > free) {
    fail(Code::kResourceExhausted,
         "checking this problem takes {:.1f} GiB and the GPU has {:.1f} GiB free; free some, or use a smaller problem",
         static_cast<double>(needed) / 0x1p30, static_cast<double>(free) / 0x1p30);
  }
  return free - needed;
}

std::unique_ptr<OpenProblem> open_built_in(Workshop& workshop, Timer& timer, const v1::Problem& problem,
                                           Tolerance tolerance) {
  return std::make_unique<BuiltInProblem>(workshop, timer, problem, tolerance);
}

}  // namespace warptune::tuner
