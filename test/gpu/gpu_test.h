// What the GPU tests share. They skip, and say so, when there is no GPU.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <thread>

#include "core/base/paths.h"
#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "tuner/worker/compile_pool.h"
#include "warptune/error.h"

namespace warptune::tuner {

using Edit = std::function<void(jit::Source&)>;

/// An edit that replaces every `from`.
inline Edit replacing(std::string from, std::string to) {
  return [from = std::move(from), to = std::move(to)](jit::Source& source) {
    for (size_t at = 0; (at = source.text.find(from, at)) != std::string::npos; at += to.size()) {
      source.text.replace(at, from.size(), to);
    }
  };
}

class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!gpu()) GTEST_SKIP() << "there is no GPU";
  }

  static WorkerOptions worker_options() {
    // Beside this program in a bundle, and in bin/ of a build folder.
    const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    const std::filesystem::path beside = folder / "warptune-worker";
    return {exists(beside) ? beside : folder / "../../bin/warptune-worker", cache_path() / "cubins"};
  }

  static const std::optional<Gpu>& gpu() {
    static const auto kGpu = []() -> std::optional<Gpu> {
      try {
        return probe_gpus(worker_options()).at(0);
      } catch (const Error& error) {
        if (error.code() != Code::kFailedPrecondition) throw;
        return std::nullopt;
      }
    }();
    return kGpu;
  }

  static v1::Device device() { return gpu().value_or(Gpu{}).device; }
  static bool is_hopper() { return device().architecture() == 90; }

  static jit::Compiler& compiler() {
    static const auto kPool =
        make_compile_pool(worker_options(), static_cast<int>(std::thread::hardware_concurrency()));
    return *kPool;
  }

  /// In a worker, so that a crash fails one test only.
  static Bench& bench() {
    static const auto kBench = make_worker_bench(worker_options(), gpu().value_or(Gpu{}));
    return *kBench;
  }

  static void compile_ahead(const kernels::Plan& plan) {
    for (const jit::Source& source : plan.sources) compiler().request(source, jit::Urgency::kAhead, {});
  }

  static CompiledCandidate compiled_from(const v1::Candidate& candidate, kernels::Plan plan, const Edit& edit = {}) {
    CompiledCandidate compiled{candidate, std::move(plan.launch)};
    bool is_edited = false;
    for (int step = 0; jit::Source & source : plan.sources) {
      const std::string before = source.text + source.architecture;
      if (edit) edit(source);
      is_edited |= source.text + source.architecture != before;
      const auto cubin = compiler().request(source, jit::Urgency::kNeeded, {}).get();
      EXPECT_FALSE(cubin->image.empty()) << cubin->log;
      compiled.cubins[cubin->key] = cubin;
      compiled.launch.mutable_steps(step++)->mutable_kernel()->set_cubin(cubin->key);
    }
    EXPECT_EQ(is_edited, static_cast<bool>(edit)) << "the edit found nothing to change";
    return compiled;
  }

  /// The best-predicted kernel that has `config`.
  static CompiledCandidate compiled_for(const v1::Problem& problem, const std::string& config, const Edit& edit = {}) {
    v1::Candidate candidate = kernels::complete(problem, device(), "", config);
    kernels::Plan plan = kernels::make_plan(problem, device(), candidate);
    static int edits = 0;
    if (edit) candidate.set_config(candidate.config() + ",edit=" + std::to_string(++edits));
    return compiled_from(candidate, std::move(plan), edit);
  }

  /// Why the candidate fails the open problem's check. Empty if it passes.
  static std::string fault_of(const CompiledCandidate& compiled) {
    return failure_of([&] { bench().check(compiled); });
  }

  /// Likewise for its timing and its audit.
  static std::string audit_fault_of(const CompiledCandidate& compiled, std::chrono::duration<double> time) {
    return failure_of([&] {
      bench().sample(compiled);
      bench().audit(compiled, {.longest_time = time});
    });
  }

 private:
  static std::string failure_of(const std::function<void()>& work) {
    try {
      work();
      return "";
    } catch (const CandidateFailure& failure) {
      return v1::Failure::Kind_Name(failure.kind()) + ": " + failure.what();
    }
  }
};

}  // namespace warptune::tuner
