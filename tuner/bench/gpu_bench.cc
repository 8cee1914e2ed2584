#include "tuner/bench/gpu_bench.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "core/launch/gpu_state.h"
#include "core/launch/vendor/libraries.h"
#include "core/spec/tensors.h"
#include "kernels/catalog/least_time.h"
#include "kernels/ops/vendor/cublaslt.h"
#include "kernels/ops/vendor/cudnn.h"
#include "tuner/bench/gpus.h"
#include "tuner/bench/open_problem.h"
#include "tuner/timing/energy.h"
#include "tuner/timing/pacer.h"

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
    constexpr std::array kRefusals = {CUDA_ERROR_INVALID_VALUE,
                                      CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
                                      CUDA_ERROR_INVALID_IMAGE,
                                      CUDA_ERROR_INVALID_CLUSTER_SIZE,
                                      CUDA_ERROR_NOT_FOUND,
                                      CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                                      CUDA_ERROR_STREAM_CAPTURE_UNJOINED};
    if (std::ranges::count(kCrashes, error.result()) > 0) throw CandidateFailure(v1::Failure::KIND_CRASH, error.what());
    if (std::ranges::count(kRefusals, error.result()) > 0)
      throw CandidateFailure(v1::Failure::KIND_LAUNCH, error.what());
    throw;
  } catch (const Error& error) {
    if (error.code() != Code::kInternal) throw;
    throw CandidateFailure(v1::Failure::KIND_LAUNCH, error.what());  // A library or a plugin refused.
  }
}

/// A custom kernel that computes a built-in problem may state tolerances for that problem's output.
Tolerance stated_tolerance(const v1::Kernel& kernel) {
  return kernel.buffers().empty() ? Tolerance() : Tolerance{kernel.buffers(0).rtol(), kernel.buffers(0).atol()};
}

/// What the installed libraries propose for a problem, on the GPU of the current context.
std::vector<v1::Candidate> library_candidates(const v1::Problem& problem, unsigned long long context_id) {
  constexpr int kCublasLtCandidates = 8, kCudnnCandidates = 12;
  std::vector<v1::Candidate> candidates;
  // A library is opened only for a problem that it has a call for.
  const auto ask = [&](const auto& call, auto find_version, auto choose, int count, auto candidate_of) {
    const std::optional<uint64_t> version = call ? find_version() : std::nullopt;
    if (!version) return;
    for (const auto& choice : choose(problem, *call, context_id, count)) {
      candidates.push_back(candidate_of(choice.call, choice.workspace_bytes, *version));
    }
  };
  ask(kernels::cublaslt::call_for(problem), launch::cublaslt_version, launch::cublaslt_choices, kCublasLtCandidates,
      kernels::cublaslt::candidate_of);
  ask(kernels::cudnn::call_for(problem), launch::cudnn_version, launch::cudnn_choices, kCudnnCandidates,
      kernels::cudnn::candidate_of);
  return candidates;
}

class GpuBench final : public Bench {
 public:
  GpuBench(int ordinal, jit::Compiler& compiler, jit::Artifacts artifacts)
      : uuid_(describe_gpu(ordinal).uuid), artifacts_(std::move(artifacts)), gpu_(ordinal, compiler), timer_(gpu_) {}

  [[nodiscard]] const v1::Device& device() const override { return gpu_.device(); }

  BenchCandidates open(const v1::Problem& problem) override {
    loaded_.clear();
    scratch_ = {};
    layouts_.clear();
    open_ = nullptr;
    problem_ = problem;
    const v1::Problem& computed = problem.custom().has_computes() ? problem.custom().computes() : problem;
    usual_scratch_bytes_ = std::min(computed.workspace_bytes(), kReservedBytes / 3);
    if (computed.has_custom()) {
      if (spec::layouts_of(problem.custom().definition()).front().empty()) enter("");
      return {};
    }
    open_ = &(layouts_[""] = {computed,
                              open_built_in(gpu_, timer_, computed, stated_tolerance(problem.custom().definition()))});
    return {.candidates = library_candidates(computed, gpu_.context_id())};
  }

  void check(const CompiledCandidate& compiled) override {
    checking(compiled, [&](const Runnable& candidate) { open_->data->check(candidate); });
  }

  Vote vote(const CompiledCandidate& compiled) override {
    Vote vote;
    checking(compiled, [&](const Runnable& candidate) { vote = open_->data->vote(candidate); });
    return vote;
  }

  void adopt(const CompiledCandidate& compiled) override {
    checking(compiled, [&](const Runnable& candidate) { open_->data->adopt(candidate); });
  }

  int audit(const CompiledCandidate& compiled, const AuditRequest& request) override {
    AuditBudget budget(request);
    checking(compiled, [&](const Runnable& candidate) {
      std::vector<Runnable> judges;
      for (const CompiledCandidate* judge : request.judges) judges.push_back({load(*judge).launcher, scratch_});
      open_->data->audit(candidate, {graph_of(compiled, Spacing::kSeparated), graph_of(compiled, Spacing::kChained)},
                         judges, budget);
    });
    return budget.launches();
  }

  double sample(const CompiledCandidate& compiled) override { return time_once(compiled, Spacing::kSeparated); }

  std::optional<double> sample_chained(const CompiledCandidate& compiled) override {
    return time_once(compiled, Spacing::kChained);
  }

  double joules(const CompiledCandidate& compiled) override {
    // So many replays are queued at a time that the wait between them hardly counts.
    constexpr double kBatchUs = 10'000;
    const double us = time_once(compiled, Spacing::kChained);
    return blaming_the_candidate([&] {
      const TimedGraph& graph = graph_of(compiled, Spacing::kChained);
      const auto launches = static_cast<double>(graph.launches);
      const auto replays = static_cast<int>(std::clamp(kBatchUs / (us * launches), 1.0, 100.0));
      const auto batch = [&] {
        for (int n = 0; n < replays; ++n) {
          open_->data->prepare_replay();
          graph.replay(gpu_.stream());
        }
        WARPTUNE_CUDA(cuStreamSynchronize, gpu_.stream());
      };
      return joules_of(uuid_, batch) / (replays * launches);
    });
  }

  v1::Conditions conditions() override {
    v1::Conditions conditions = launch::read_conditions(uuid_);
    conditions.set_shared(timer_.is_gpu_shared());
    if (open_ != nullptr) conditions.set_copy_us(open_->data->copy_us());
    return conditions;
  }

 private:
  /// The problem with one layout of its tensors. Only a custom kernel may have several.
  struct OpenLayout {
    v1::Problem computed;
    std::unique_ptr<OpenProblem> data;
    std::map<int64_t, kernels::LeastTime> least_times;  ///< They are keyed by the copies that a graph uses.
  };

  struct LoadedCandidate {
    LoadedCandidate(const CompiledCandidate& compiled, const v1::Problem& problem)
        : launcher(
              compiled.launch, [&](const std::string& key) { return compiled.cubins.at(key)->image; },
              launch::Plugins::kAllowed),
          layout(spec::layout_of(problem.custom().definition(), compiled.candidate.config())) {}

    launch::Launcher launcher;
    std::string layout;
    std::map<Spacing, TimedGraph> graphs;
    std::set<Spacing> sampled;
    bool stays_in_stream = std::ranges::none_of(launcher.launch().steps(), &v1::Step::has_plugin);
  };

  /// Makes a layout the open one. The others give way if memory is short.
  void enter(const std::string& layout) {
    if (!layouts_.contains(layout)) {
      OpenLayout opened{spec::in_layout(problem_, layout)};
      try {
        opened.data = open_custom(gpu_, timer_, opened.computed, artifacts_);
      } catch (const Error& error) {
        if (error.code() != Code::kResourceExhausted || layouts_.empty()) throw;
        for (auto& [identity, loaded] : loaded_) loaded.graphs.clear();
        open_ = nullptr;
        layouts_.clear();
        return enter(layout);
      }
      layouts_[layout] = std::move(opened);
    }
    open_ = &layouts_.at(layout);
  }

  void checking(const CompiledCandidate& compiled, const std::function<void(const Runnable&)>& check) {
    blaming_the_candidate([&] {
      LoadedCandidate& loaded = load(compiled);
      const Runnable candidate{loaded.launcher, scratch_};
      const auto start = Pacer::Clock::now();
      if (!loaded.stays_in_stream) open_->data->check_stays_in_stream(gpu_, candidate);
      loaded.stays_in_stream = true;
      check(candidate);
      pacer_.worked_since(start, open_->data->intensity());
    });
  }

  /// The first sample of each graph has its outputs verified.
  double time_once(const CompiledCandidate& compiled, Spacing spacing) {
    return blaming_the_candidate([&] {
      const TimedGraph& graph = graph_of(compiled, spacing);
      double us = 0;
      const auto replay = [&] {
        pacer_.rest();
        const auto start = Pacer::Clock::now();
        us = timer_.sample_us(graph);
        pacer_.worked_since(start, open_->data->intensity());
      };
      if (load(compiled).sampled.insert(spacing).second) {
        // A separated graph is first timed right after its check. Since then, another may have corrupted the inputs.
        if (spacing == Spacing::kChained) open_->data->restore_first_copy();
        open_->data->check_replay(1, replay);
      } else {
        open_->data->prepare_replay();
        replay();
      }
      const double own_us = timer_.without_separator(us, graph);
      check_possible(own_us, us, graph);
      return own_us;
    });
  }

  /// L2 writes a launch's output back while the separator runs, so the limits hold only for the two together.
  void check_possible(double us, double with_separator_us, const TimedGraph& graph) {
    const double cached_bytes = static_cast<double>(device().l2_bytes()) / static_cast<double>(graph.copies);
    const auto [known, is_new] = open_->least_times.try_emplace(graph.copies);
    if (is_new) known->second = kernels::least_time(open_->computed, device(), cached_bytes);
    const kernels::LeastTime& least = known->second;
    if (with_separator_us >= least.us) return;
    reject_fault("", fmt::format("it took {:.3g} us, and this GPU needs at least {:.3g} us for the problem, given {}",
                                 us, least.us, least.limit));
  }

  /// It also opens the candidate's layout.
  LoadedCandidate& load(const CompiledCandidate& compiled) {
    if (const int64_t needed = compiled.launch.scratch_bytes() + kGuardBytes; needed > scratch_.bytes()) {
      for (auto& [identity, loaded] : loaded_) loaded.graphs.clear();  // They point into the old scratch.
      scratch_ = {};
      scratch_ = DeviceBuffer(std::max(needed, usual_scratch_bytes_ + kGuardBytes));
    }
    LoadedCandidate& loaded = loaded_.try_emplace(identity_of(compiled.candidate), compiled, problem_).first->second;
    enter(loaded.layout);
    return loaded;
  }

  const TimedGraph& graph_of(const CompiledCandidate& compiled, Spacing spacing) {
    LoadedCandidate& loaded = load(compiled);
    if (!loaded.graphs.contains(spacing))
      loaded.graphs.emplace(spacing, open_->data->capture({loaded.launcher, scratch_}, spacing));
    return loaded.graphs.at(spacing);
  }

  std::string uuid_;
  jit::Artifacts artifacts_;
  GpuContext gpu_;
  Timer timer_;
  Pacer pacer_;
  v1::Problem problem_;
  std::map<std::string, OpenLayout> layouts_;
  OpenLayout* open_ = nullptr;
  int64_t usual_scratch_bytes_ = 0;
  DeviceBuffer scratch_;
  std::map<std::string, LoadedCandidate> loaded_;
};

}  // namespace

std::unique_ptr<Bench> make_gpu_bench(int ordinal, jit::Compiler& compiler, jit::Artifacts artifacts) {
  return std::make_unique<GpuBench>(ordinal, compiler, std::move(artifacts));
}

}  // namespace warptune::tuner
