#include "tuner/worker/worker_bench.h"

#include <optional>
#include <set>
#include <sstream>

#include "core/base/fail.h"
#include "core/base/process.h"
#include "core/problem/problem.h"
#include "tuner/worker/worker_process.h"

namespace warptune::tuner {
namespace {

using Seconds = std::chrono::duration<double>;

/// The time for starting the driver on a cold machine, loading the libraries and compiling the reference kernels.
constexpr Seconds kSetUpLimit{180};
constexpr Seconds kEnergyLimit{10};

/// What a problem adds to a deadline: its time at rates far below those of any working kernel.
Seconds allowance_for(const v1::Problem& problem) {
  constexpr double kSlowFlopsPerSecond = 2e11;
  constexpr double kSlowBytesPerSecond = 5e9;
  return Seconds(flops_of(problem) / kSlowFlopsPerSecond + traffic_bytes_of(problem) / kSlowBytesPerSecond);
}

wire::Request request_for(wire::Request::Call call) {
  wire::Request request;
  request.set_call(call);
  return request;
}

std::vector<std::string> bench_arguments(const WorkerOptions& options, int ordinal) {
  std::vector<std::string> arguments{"bench", std::to_string(ordinal), options.cache_dir};
  arguments.insert(arguments.end(), options.libraries.begin(), options.libraries.end());
  return arguments;
}

class WorkerBench final : public Bench {
 public:
  WorkerBench(WorkerOptions options, Gpu gpu) : options_(std::move(options)), gpu_(std::move(gpu)) { ensure_started(); }

  [[nodiscard]] const v1::Device& device() const override { return gpu_.device; }

  BenchCandidates open(const v1::Problem& problem) override {
    problem_.reset();
    adopted_.reset();
    const wire::Reply reply = retry_if_killed([&] { return open_in_worker(ensure_started(), problem); });
    problem_ = problem;
    return {{reply.offered().begin(), reply.offered().end()}, reply.offer_closed()};
  }

  void check(const CompiledCandidate& compiled) override { run(wire::Request::CALL_CHECK, compiled); }

  double sample(const CompiledCandidate& compiled) override {
    return run(wire::Request::CALL_SAMPLE, compiled).figure();
  }

  std::optional<double> sample_chained(const CompiledCandidate& compiled) override {
    const wire::Reply reply = run(wire::Request::CALL_SAMPLE_CHAINED, compiled);
    return reply.has_figure() ? std::optional(reply.figure()) : std::nullopt;
  }

  double joules(const CompiledCandidate& compiled) override {
    return run(wire::Request::CALL_JOULES, compiled, kEnergyLimit).figure();
  }

  void adopt(const CompiledCandidate& compiled) override {
    adopted_.reset();
    run(wire::Request::CALL_ADOPT, compiled);
    adopted_ = compiled;
  }

  Vote vote(const CompiledCandidate& compiled) override {
    const wire::Reply reply = run(wire::Request::CALL_VOTE, compiled);
    return {static_cast<int64_t>(reply.figure()), reply.dissent()};
  }

  int audit(const CompiledCandidate& compiled, const AuditRequest& audit) override {
    const auto add_details = [&](Worker& worker, wire::Request& request) {
      request.set_fair_seconds(audit.fair_time.count());
      request.set_longest_seconds(audit.longest_time.count());
      for (const CompiledCandidate* judge : audit.judges)
        *request.add_judges() = describe(worker, request.call(), *judge);
    };
    // It computes several references, and makes some dozens of launches however long they take.
    const Seconds extra = audit.longest_time + 3 * limit() + 10 * allowance_;
    return static_cast<int>(run(wire::Request::CALL_AUDIT, compiled, extra, add_details).figure());
  }

  v1::Conditions conditions() override {
    const wire::Request request = request_for(wire::Request::CALL_CONDITIONS);
    return retry_if_killed([&] { return call_without_candidate(ensure_started(), request, kSetUpLimit); }).conditions();
  }

 private:
  /// A process, and what it has been sent.
  struct Worker {
    Worker(const WorkerOptions& options, int ordinal) : process(options.program, bench_arguments(options, ordinal)) {}

    WorkerProcess process;
    bool has_problem = false;
    std::set<std::string> candidates;
    std::set<std::string> cubins;
  };

  Worker& ensure_started() {
    if (worker_ && worker_->process.alive()) return *worker_;
    return worker_.emplace(options_, gpu_.ordinal);
  }

  /// Ends the process after an outcome that may have corrupted its context.
  static wire::Reply call(Worker& worker, const wire::Request& request, Seconds limit) {
    try {
      wire::Reply reply = worker.process.call(request, limit);
      if (reply.failure() == v1::Failure::KIND_CRASH) worker.process.end();
      return reply;
    } catch (const Error& error) {
      // A problem that is merely refused leaves the process as good as new.
      const bool refused = error.code() == Code::kResourceExhausted || error.code() == Code::kInvalidArgument;
      if (request.call() != wire::Request::CALL_OPEN || !refused) worker.process.end();
      throw;
    }
  }

  /// Whatever goes wrong here is an Error.
  wire::Reply call_without_candidate(Worker& worker, const wire::Request& request, Seconds limit) const {
    try {
      wire::Reply reply = call(worker, request, limit);
      if (reply.failure() == v1::Failure::KIND_UNSPECIFIED) return reply;
      fail(Code::kInternal, "cannot prepare GPU {}: {}", gpu_.ordinal, reply.reason());
    } catch (const WorkerLost& lost) {
      fail(Code::kUnavailable, "cannot prepare GPU {}: {}", gpu_.ordinal, lost.what());
    }
  }

  wire::Reply open_in_worker(Worker& worker, const v1::Problem& problem) {
    worker.has_problem = false;
    worker.candidates.clear();
    allowance_ = allowance_for(problem);
    wire::Request request = request_for(wire::Request::CALL_OPEN);
    *request.mutable_problem() = problem;
    wire::Reply reply = call_without_candidate(worker, request, kSetUpLimit + 10 * allowance_);
    worker.has_problem = true;
    return reply;
  }

  /// Leaves out what the worker has been sent before.
  static wire::Request describe(Worker& worker, wire::Request::Call call, const CompiledCandidate& compiled) {
    wire::Request request = request_for(call);
    *request.mutable_candidate() = compiled.candidate;
    if (!worker.candidates.insert(identity_of(compiled.candidate)).second) return request;
    *request.mutable_launch() = compiled.launch;
    for (const auto& [key, cubin] : compiled.cubins)
      (*request.mutable_images())[key] = worker.cubins.insert(key).second ? cubin->image : "";
    return request;
  }

  wire::Reply run(wire::Request::Call kind, const CompiledCandidate& compiled, Seconds extra = {},
                  const std::function<void(Worker&, wire::Request&)>& add_details = {}) {
    if (!problem_) fail(Code::kFailedPrecondition, "no problem is open on GPU {}", gpu_.ordinal);
    return retry_if_killed([&] {
      Worker& worker = ensure_started();
      if (!worker.has_problem) {
        open_in_worker(worker, *problem_);
        if (adopted_)
          call_without_candidate(worker, describe(worker, wire::Request::CALL_ADOPT, *adopted_), kSetUpLimit + limit());
      }
      try {
        wire::Request request = describe(worker, kind, compiled);
        if (add_details) add_details(worker, request);
        wire::Reply reply = call(worker, request, limit() + extra);
        if (reply.failure() != v1::Failure::KIND_UNSPECIFIED) throw CandidateFailure(reply.failure(), reply.reason());
        return reply;
      } catch (const WorkerLost& lost) {
        throw CandidateFailure(lost.kind, lost.what());
      }
    });
  }

  [[nodiscard]] Seconds limit() const {
    const Seconds stated(problem_ ? problem_->custom().definition().timeout_seconds() : 0);
    return stated.count() > 0 ? stated : Seconds(options_.deadline + allowance_);
  }

  const WorkerOptions options_;
  const Gpu gpu_;
  std::optional<v1::Problem> problem_;
  std::optional<CompiledCandidate> adopted_;  ///< A new process adopts it again.
  Seconds allowance_{0};
  std::optional<Worker> worker_;
};

}  // namespace

std::vector<Gpu> probe_gpus(const WorkerOptions& options) {
  const wire::Reply reply = retry_if_killed([&] {
    return WorkerProcess(options.program, {"probe"}).call(request_for(wire::Request::CALL_LIST_GPUS), kSetUpLimit);
  });
  std::vector<Gpu> gpus;
  for (const wire::Gpu& gpu : reply.gpus()) gpus.push_back({gpu.ordinal(), gpu.uuid(), gpu.device()});
  return gpus;
}

std::vector<v1::Library> probe_libraries(const WorkerOptions& options, const std::string& family) {
  std::vector<v1::Library> copies;
  std::istringstream output(run_program({options.program, "copies", family}).output);
  for (std::string line; std::getline(output, line);) {
    std::istringstream words(line);
    std::string name, file;
    uint64_t version = 0;
    // A library may print lines of its own.
    if (!(words >> name >> version >> std::ws) || name != family || !std::getline(words, file)) continue;
    v1::Library& copy = copies.emplace_back();
    copy.set_family(family);
    copy.set_version(version);
    copy.set_file(file);
  }
  return copies;
}

std::unique_ptr<Bench> make_worker_bench(const WorkerOptions& options, const Gpu& gpu) {
  return std::make_unique<WorkerBench>(options, gpu);
}

}  // namespace warptune::tuner
