// A server on a made-up host: its GPUs, bench and compiler are fakes, and the catalog, search and store are real.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "core/base/fail.h"
#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "server/api/service.h"
#include "server/lookup/stamp.h"
#include "test/built_in_device.h"
#include "test/scratch_folder.h"
#include "test/throws_error.h"

namespace warptune::server {

using test::built_in;
using test::throws_error;
using testing::HasSubstr;

inline constexpr const char* kSmall = "gemm m=16 n=256 k=256 dtype=bf16 b=col";
inline constexpr const char* kLarge = "gemm m=512 n=512 k=512 dtype=bf16 b=col";

inline constexpr int kAuditedLaunches = 700;

/// Waits for another thread to bring something about.
inline bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

/// Set it up before the server starts. Only the atomics may be touched while it runs.
struct FakeMachine {
  std::string boot = "first boot";
  std::vector<tuner::Gpu> gpus;
  std::vector<EmbeddedFile> shipped;
  std::function<bool(const std::string& key)> is_defective = [](auto&) { return false; };
  std::function<void(const v1::Problem&, const v1::Candidate&)> check = [](auto&, auto&) {};
  std::function<void(const v1::Problem&, const v1::Candidate&)> audit = [](auto&, auto&) {};
  std::function<void(const v1::Problem&)> open = [](auto&) {};
  /// Stands for what a custom kernel writes. Configurations agree if theirs are equal.
  std::function<int(const v1::Candidate&)> output = [](auto&) { return 0; };
  /// What the bench offers for a built-in problem.
  std::vector<v1::Candidate> libraries;
  /// What a probe finds for any family.
  std::vector<v1::Library> library_copies;
  /// It gets the libraries' files whenever a bench is made.
  std::function<void(const std::vector<std::string>&)> load = [](auto&) {};

  /// The configurations that a bench was told to take for the reference.
  std::vector<std::string> adopted;
  /// Compiles never end. They are counted in `compiles`, and their askers' tokens are kept.
  bool compiler_hangs = false;
  std::mutex hung_mutex;
  std::vector<std::pair<std::promise<std::shared_ptr<const jit::Cubin>>, std::stop_token>> hung;

  std::atomic<bool> is_shared = false;
  std::atomic<int> probes = 0;
  std::atomic<int> compiles = 0;
  std::atomic<int> benches_made = 0;
  std::atomic<int> benches_alive = 0;

  bool hung_compiles_are_abandoned() {
    const std::lock_guard lock(hung_mutex);
    return !hung.empty() && std::ranges::all_of(hung, [](const auto& each) { return each.second.stop_requested(); });
  }

  void add_gpu(std::string_view alias, const std::string& driver = "580.1") {
    gpus.push_back({.ordinal = static_cast<int>(gpus.size()), .uuid = "GPU-0", .device = built_in(alias)});
    gpus.back().device.set_driver(driver);
  }
};

class FakeCompiler final : public jit::Compiler {
 public:
  explicit FakeCompiler(FakeMachine& machine) : machine_(machine) {}

  /// Long enough to be sent in several pieces.
  static std::string image_of(const std::string& key) { return std::string(300'000, 'x') + key; }

  jit::PendingCubin request(const jit::Source& source, jit::Urgency urgency, std::stop_token stop) override {
    const std::lock_guard lock(machine_.hung_mutex);
    ++machine_.compiles;
    if (machine_.compiler_hangs) {
      auto& [promise, token] = machine_.hung.emplace_back();
      token = std::move(stop);
      return promise.get_future().share();
    }
    jit::Cubin cubin{.key = jit::key_of(source), .registers = 96};
    cubin.image = urgency >= jit::Urgency::kLookup ? image_of(cubin.key) : "image";
    if (machine_.is_defective(cubin.key)) cubin.defect = "it spills";
    std::promise<std::shared_ptr<const jit::Cubin>> promise;
    promise.set_value(std::make_shared<const jit::Cubin>(std::move(cubin)));
    return promise.get_future().share();
  }

 private:
  FakeMachine& machine_;
};

/// Every candidate has a steady time of its own, between 10 and 20 us.
class FakeBench final : public tuner::Bench {
 public:
  FakeBench(FakeMachine& machine, v1::Device device) : machine_(machine), device_(std::move(device)) {
    ++machine_.benches_made;
    ++machine_.benches_alive;
  }
  ~FakeBench() override { --machine_.benches_alive; }

  [[nodiscard]] const v1::Device& device() const override { return device_; }
  tuner::BenchCandidates open(const v1::Problem& problem) override {
    machine_.open(problem);
    problem_ = problem;
    adopted_.reset();
    return {.candidates = machine_.libraries};
  }
  void check(const tuner::CompiledCandidate& compiled) override { machine_.check(problem_, compiled.candidate); }
  double sample(const tuner::CompiledCandidate& compiled) override {
    return 10 + static_cast<double>(std::hash<std::string>()(tuner::identity_of(compiled.candidate)) % 1000) / 100;
  }
  void adopt(const tuner::CompiledCandidate& compiled) override {
    machine_.adopted.push_back(compiled.candidate.config());
    adopted_ = machine_.output(compiled.candidate);
  }
  tuner::Vote vote(const tuner::CompiledCandidate& compiled) override {
    check(compiled);
    return {.dissent = adopted_ == machine_.output(compiled.candidate) ? "" : "y[0] differs"};
  }
  int audit(const tuner::CompiledCandidate& compiled, const tuner::AuditRequest& /*request*/) override {
    machine_.audit(problem_, compiled.candidate);
    return kAuditedLaunches;
  }

  /// The slower, the thriftier.
  double joules(const tuner::CompiledCandidate& compiled) override { return 1 / sample(compiled); }

  v1::Conditions conditions() override {
    v1::Conditions conditions;
    conditions.set_shared(machine_.is_shared);
    return conditions;
  }

 private:
  FakeMachine& machine_;
  v1::Device device_;
  v1::Problem problem_;
  std::optional<int> adopted_;
};

class ServerFixture : public testing::Test {
 protected:
  Host host() {
    const auto probe = [this] {
      ++machine.probes;
      if (machine.gpus.empty()) fail(Code::kFailedPrecondition, "the NVIDIA driver is not installed");
      return machine.gpus;
    };
    return {.key = machine.boot,
            .probe_gpus = probe,
            .probe_libraries = [this](const std::string& /*family*/) { return machine.library_copies; },
            .make_bench =
                [this](const tuner::Gpu& gpu, const std::vector<std::string>& libraries) {
                  machine.load(libraries);
                  return std::make_unique<FakeBench>(machine, gpu.device);
                },
            .compiler = std::make_shared<FakeCompiler>(machine),
            .shipped = machine.shipped};
  }

  /// Starts the server if it is not running.
  Service& service() {
    if (!service_) service_ = std::make_shared<Service>(options, host());
    return *service_;
  }
  CurrentService current_service() {
    service();
    return [this] { return service_; };
  }
  /// Whether the store has an exact answer for the problem that this build planned for this description of the device.
  bool is_cached(const char* problem, const v1::Device& device) {
    return !service().store().precomputed.answers(problem, device.name(), stamp_for(device)).answers.empty();
  }
  void stop() { service_.reset(); }

  static v1::SubmitJobRequest job_of(std::initializer_list<const char*> problems) {
    v1::SubmitJobRequest request;
    for (const char* text : problems) request.add_problems()->set_text(text);
    return request;
  }

  static v1::LookupRequest lookup_of(const char* problem, const std::string& device = "") {
    v1::LookupRequest request;
    request.mutable_problem()->set_text(problem);
    request.set_device(device);
    return request;
  }

  static v1::LookupRequest launch_lookup_of(const char* problem, const std::string& device) {
    v1::LookupRequest request = lookup_of(problem, device);
    request.mutable_capabilities()->set_launcher_level(1000);
    return request;
  }

  template <class Request>
  static Request with_id(int64_t id) {
    Request request;
    request.set_id(id);
    return request;
  }

  v1::Job wait(int64_t id) {
    v1::Job last;
    service().watch_job(id, [&](const v1::Job& job) { last = job; }, [] { return true; });
    return last;
  }
  v1::Job run(const v1::SubmitJobRequest& request) { return wait(service().submit_job(request).id()); }

  test::ScratchFolder folder;
  FakeMachine machine;
  Options options{
      .listen = "127.0.0.1:0", .database = folder / "results.db", .cubin_cache = folder / "cubins", .drain = {}};

 private:
  std::shared_ptr<Service> service_;
};

}  // namespace warptune::server
