#include "tuner/measure/gpu_bench.h"

#include <algorithm>
#include <optional>

#include "kernels/support/fail.h"
#include "tuner/measure/checker.h"
#include "tuner/measure/gpus.h"
#include "tuner/measure/library_offer.h"
#include "tuner/measure/pacer.h"
#include "tuner/measure/timer.h"

namespace warptune::tuner {
namespace {

/// For modules, graphs and the libraries' own needs.
constexpr int64_t kReservedBytes = int64_t{384} << 20;

/// Does `work` on a candidate's behalf, and tells its own faults from the machine's.
template <class Work>
auto blaming_the_candidate(Work work) {
  try {
    return work();
  } catch (const launch::DriverError& error) {
    constexpr std::array kCrashes = {CUDA_ERROR_ILLEGAL_ADDRESS,
                                     CUDA_ERROR_LAUNCH_FAILED,
                                     CUDA_ERROR_ILLEGAL_INSTRUCTION,
                                     CUDA_ERROR_MISALIGNED_ADDRESS,
                                     CUDA_ERROR_INVALID_PC,
                                     CUDA_ERROR_INVALID_ADDRESS_SPACE,
                                     CUDA_ERROR_ASSERT,
                                     CUDA_ERROR_HARDWARE_STACK_ERROR};
    constexpr std::array kRefusals = {CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
                                      CUDA_ERROR_INVALID_IMAGE, CUDA_ERROR_INVALID_CLUSTER_SIZE, CUDA_ERROR_NOT_FOUND};
    if (std::ranges::count(kCrashes, error.result()) > 0) throw CandidateFailure(v1::Failure::KIND_CRASH, error.what());
    if (std::ranges::count(kRefusals, error.result()) > 0)
      throw CandidateFailure(v1::Failure::KIND_LAUNCH, error.what());
    throw;
  } catch (const Error& error) {
    if (error.code() != Code::kInternal) throw;
    throw CandidateFailure(v1::Failure::KIND_LAUNCH, error.what());  // A library refused.
  }
}

/// One problem's data, and its entrants' graphs.
class OpenProblem {
 public:
  OpenProblem(Workshop& workshop, Timer& timer, v1::Problem problem)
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
    checker_.emplace(workshop, problem_, sets_.back(), sets_.front());
  }

  [[nodiscard]] double copy_us() const { return copy_us_; }

  void check(const Entrant& entrant) {
    const launch::Launcher& launcher = runner_of(entrant).launcher;
    const auto start = Pacer::Clock::now();
    checker_->check(launcher, scratch_);
    pacer_.worked_since(start, timer_.intensity_of(problem_));
  }

  double sample(const Entrant& entrant) {
    Runner& runner = runner_of(entrant);
    if (sets_.front().pattern() != reference::Pattern::kNormal)
      sets_.front().fill(workshop_, reference::Pattern::kNormal);
    if (!runner.rotation) runner.rotation = timer_.capture(problem_, runner.launcher, timed_, scratch_);
    pacer_.rest();
    const auto start = Pacer::Clock::now();
    const double us = timer_.sample_us(*runner.rotation);
    pacer_.worked_since(start, timer_.intensity_of(problem_));
    return us;
  }

 private:
  struct Runner {
    explicit Runner(const Entrant& entrant)
        : launcher(entrant.launch, [&](const std::string& key) { return entrant.cubins.at(key)->image; }) {}

    launch::Launcher launcher;
    std::optional<Rotation> rotation;
  };

  [[nodiscard]] int64_t affordable_sets(int64_t set_bytes) const {
    const int64_t free = Workshop::free_bytes(), overhead = Checker::bytes_for(problem_) + kReservedBytes;
    if (set_bytes + overhead > free) {
      fail(
          Code::kResourceExhausted,
          "checking this problem takes {:.1f} GiB and the GPU has {:.1f} GiB free; free some, or use a smaller problem",
          static_cast<double>(set_bytes + overhead) / 0x1p30, static_cast<double>(free) / 0x1p30);
    }
    const int64_t spare = free - overhead - std::min(problem_.workspace_bytes(), free / 4);
    return std::clamp<int64_t>(spare / set_bytes, 1, timer_.sets_for(problem_) + 1);
  }

  Runner& runner_of(const Entrant& entrant) {
    if (const int64_t needed = entrant.launch.scratch_bytes() + kGuardBytes; needed > scratch_.bytes()) {
      for (auto& [identity, runner] : runners_) runner.rotation.reset();  // They point into the old scratch.
      scratch_ = {};
      scratch_ = DeviceBuffer(std::max(needed, std::min(problem_.workspace_bytes(), kReservedBytes / 3) + kGuardBytes));
    }
    return runners_.try_emplace(identity_of(entrant.candidate), entrant).first->second;
  }

  Workshop& workshop_;
  Timer& timer_;
  v1::Problem problem_;
  double copy_us_ = 0;
  Pacer pacer_;
  DeviceBuffer memory_;
  DeviceBuffer scratch_;
  std::vector<TensorSet> sets_;
  std::span<TensorSet> timed_;
  std::optional<Checker> checker_;
  std::map<std::string, Runner> runners_;
};

class GpuBench final : public Bench {
 public:
  GpuBench(int ordinal, jit::Compiler& compiler)
      : uuid_(describe_gpu(ordinal).uuid), workshop_(ordinal, compiler), timer_(workshop_) {}

  [[nodiscard]] const v1::Device& device() const override { return workshop_.device(); }

  Offer open(const v1::Problem& problem) override {
    open_.reset();
    open_ = std::make_unique<OpenProblem>(workshop_, timer_, problem);
    return {.candidates = library_candidates(problem, workshop_.context_id())};
  }

  void check(const Entrant& entrant) override {
    blaming_the_candidate([&] { open_->check(entrant); });
  }

  double sample(const Entrant& entrant) override {
    return blaming_the_candidate([&] { return open_->sample(entrant); });
  }

  v1::Conditions conditions() override {
    v1::Conditions conditions = read_conditions(uuid_);
    if (open_) conditions.set_copy_us(open_->copy_us());
    return conditions;
  }

 private:
  std::string uuid_;
  Workshop workshop_;
  Timer timer_;
  std::unique_ptr<OpenProblem> open_;
};

}  // namespace

std::unique_ptr<Bench> make_gpu_bench(int ordinal, jit::Compiler& compiler) {
  return std::make_unique<GpuBench>(ordinal, compiler);
}

}  // namespace warptune::tuner
