#include "tuner/measure/gpu_bench.h"

#include <algorithm>
#include <optional>

#include "tuner/measure/energy.h"
#include "tuner/measure/gpus.h"
#include "tuner/measure/library_offer.h"
#include "tuner/measure/open_problem.h"
#include "tuner/measure/pacer.h"

namespace warptune::tuner {
namespace {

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
    throw CandidateFailure(v1::Failure::KIND_LAUNCH, error.what());  // A library or a plugin refused.
  }
}

/// A custom kernel that computes a built-in problem states them for that problem's output.
Tolerance stated_tolerance(const v1::Kernel& kernel) {
  return kernel.buffers().empty() ? Tolerance() : Tolerance{kernel.buffers(0).rtol(), kernel.buffers(0).atol()};
}

class GpuBench final : public Bench {
 public:
  GpuBench(int ordinal, jit::Compiler& compiler, jit::Artifacts artifacts)
      : uuid_(describe_gpu(ordinal).uuid),
        artifacts_(std::move(artifacts)),
        workshop_(ordinal, compiler),
        timer_(workshop_) {}

  [[nodiscard]] const v1::Device& device() const override { return workshop_.device(); }

  Offer open(const v1::Problem& problem) override {
    runners_.clear();
    scratch_ = {};
    open_.reset();
    const v1::Problem& computed = problem.custom().has_computes() ? problem.custom().computes() : problem;
    usual_scratch_bytes_ = std::min(computed.workspace_bytes(), kReservedBytes / 3);
    if (computed.has_custom()) {
      open_ = open_custom(workshop_, timer_, problem, artifacts_);
      return {};
    }
    open_ = open_built_in(workshop_, timer_, computed, stated_tolerance(problem.custom().definition()));
    return {.candidates = library_candidates(computed, workshop_.context_id())};
  }

  void check(const Entrant& entrant) override {
    blaming_the_candidate([&] {
      const launch::Launcher& launcher = runner_of(entrant).launcher;
      const auto start = Pacer::Clock::now();
      open_->check(launcher, scratch_);
      pacer_.worked_since(start, open_->intensity());
    });
  }

  void adopt(const Entrant& entrant) override {
    blaming_the_candidate([&] { open_->adopt(runner_of(entrant).launcher, scratch_); });
  }

  double sample(const Entrant& entrant) override {
    return blaming_the_candidate([&] {
      const Rotation& rotation = rotation_of(entrant);
      open_->prepare_replay();
      pacer_.rest();
      const auto start = Pacer::Clock::now();
      const double us = timer_.sample_us(rotation);
      pacer_.worked_since(start, open_->intensity());
      return us;
    });
  }

  double joules(const Entrant& entrant) override {
    // So many replays are queued at a time that the wait between them hardly counts.
    constexpr double kBatchUs = 10'000;
    const double us = sample(entrant);
    return blaming_the_candidate([&] {
      const Rotation& rotation = rotation_of(entrant);
      const auto launches = static_cast<double>(rotation.launches);
      const auto replays = static_cast<int>(std::clamp(kBatchUs / (us * launches), 1.0, 100.0));
      const auto batch = [&] {
        for (int n = 0; n < replays; ++n) {
          open_->prepare_replay();
          WARPTUNE_CUDA(cuGraphLaunch, rotation.graph.get(), workshop_.stream());
        }
        WARPTUNE_CUDA(cuStreamSynchronize, workshop_.stream());
      };
      return joules_of(uuid_, batch) / (replays * launches);
    });
  }

  v1::Conditions conditions() override {
    v1::Conditions conditions = read_conditions(uuid_);
    conditions.set_shared(timer_.is_gpu_shared());
    if (open_) conditions.set_copy_us(open_->copy_us());
    return conditions;
  }

 private:
  struct Runner {
    explicit Runner(const Entrant& entrant)
        : launcher(
              entrant.launch, [&](const std::string& key) { return entrant.cubins.at(key)->image; },
              launch::Plugins::kAllowed) {}

    launch::Launcher launcher;
    std::optional<Rotation> rotation;
  };

  Runner& runner_of(const Entrant& entrant) {
    if (const int64_t needed = entrant.launch.scratch_bytes() + kGuardBytes; needed > scratch_.bytes()) {
      for (auto& [identity, runner] : runners_) runner.rotation.reset();  // They point into the old scratch.
      scratch_ = {};
      scratch_ = DeviceBuffer(std::max(needed, usual_scratch_bytes_ + kGuardBytes));
    }
    return runners_.try_emplace(identity_of(entrant.candidate), entrant).first->second;
  }

  const Rotation& rotation_of(const Entrant& entrant) {
    Runner& runner = runner_of(entrant);
    if (!runner.rotation) runner.rotation = open_->capture(runner.launcher, scratch_);
    return *runner.rotation;
  }

  std::string uuid_;
  jit::Artifacts artifacts_;
  Workshop workshop_;
  Timer timer_;
  Pacer pacer_;
  std::unique_ptr<OpenProblem> open_;
  int64_t usual_scratch_bytes_ = 0;
  DeviceBuffer scratch_;
  std::map<std::string, Runner> runners_;
};

}  // namespace

std::unique_ptr<Bench> make_gpu_bench(int ordinal, jit::Compiler& compiler, jit::Artifacts artifacts) {
  return std::make_unique<GpuBench>(ordinal, compiler, std::move(artifacts));
}

}  // namespace warptune::tuner
