#include "tuner/worker/serve.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <thread>

#include "core/base/fail.h"
#include "kernels/jit/cubin_cache.h"
#include "tuner/worker/channel.h"

namespace warptune::tuner {
namespace {

/// Low enough that the measuring worker gets a core whenever it wants one.
constexpr int kAheadNiceness = 15;

jit::Source from_wire(const wire::Source& source) {
  return {.text = source.text(),
          .architecture = source.architecture(),
          .toolchain = static_cast<jit::Toolchain>(source.toolchain()),
          .wants_ptx = source.wants_ptx(),
          .options = {source.options().begin(), source.options().end()},
          .entry = source.entry(),
          .files = {source.files().begin(), source.files().end()},
          .include_folders = {source.include_folders().begin(), source.include_folders().end()},
          .shown_folder = source.shown_folder()};
}

class Responder {
 public:
  Responder(const WorkerServices& services, std::vector<std::string> arguments)
      : services_(services), arguments_(std::move(arguments)) {}

  /// Makes the context while the server is still busy compiling.
  void warm_up() {
    try {
      bench();
    } catch (const std::exception&) {
      bench_.reset();  // The first request tries again, and reports why it fails.
    }
  }

  wire::Reply answer(const wire::Request& request) {
    wire::Reply reply;
    try {
      carry_out(request, reply);
    } catch (const CandidateFailure& failure) {
      reply.set_failure(failure.kind());
      reply.set_reason(failure.what());
    } catch (const Error& error) {
      reply.set_error(static_cast<int>(error.code()));
      reply.set_reason(error.what());
    } catch (const std::bad_alloc&) {
      reply.set_error(static_cast<int>(Code::kResourceExhausted));
      reply.set_reason("the worker ran out of host memory");
    } catch (const std::exception& error) {
      reply.set_error(static_cast<int>(Code::kInternal));
      reply.set_reason(error.what());
    }
    return reply;
  }

 private:
  void carry_out(const wire::Request& request, wire::Reply& reply) {
    switch (request.call()) {
      case wire::Request::CALL_LIST_GPUS:
        list_gpus(reply);
        break;
      case wire::Request::CALL_COMPILE:
        reply.set_cubin(jit::encode_entry(services_.compile(from_wire(request.source()), request.artifacts())));
        break;
      case wire::Request::CALL_OPEN:
        open(request.problem(), reply);
        break;
      case wire::Request::CALL_CHECK:
        bench().check(compiled_of(request));
        break;
      case wire::Request::CALL_SAMPLE:
        reply.set_figure(bench().sample(compiled_of(request)));
        break;
      case wire::Request::CALL_SAMPLE_CHAINED:
        if (const std::optional<double> us = bench().sample_chained(compiled_of(request))) reply.set_figure(*us);
        break;
      case wire::Request::CALL_ADOPT:
        bench().adopt(compiled_of(request));
        break;
      case wire::Request::CALL_VOTE:
        vote(request, reply);
        break;
      case wire::Request::CALL_AUDIT:
        reply.set_figure(audit(request));
        break;
      case wire::Request::CALL_JOULES:
        reply.set_figure(bench().joules(compiled_of(request)));
        break;
      case wire::Request::CALL_CONDITIONS:
        *reply.mutable_conditions() = bench().conditions();
        break;
      default:
        fail(Code::kUnimplemented, "warptune-worker is of another release than the server; install both anew");
    }
  }

  void list_gpus(wire::Reply& reply) const {
    for (const Gpu& gpu : services_.list_gpus()) {
      wire::Gpu& message = *reply.add_gpus();
      message.set_ordinal(gpu.ordinal);
      message.set_uuid(gpu.uuid);
      *message.mutable_device() = gpu.device;
    }
  }

  void open(const v1::Problem& problem, wire::Reply& reply) {
    const BenchCandidates offer = bench().open(problem);
    candidates_.clear();
    reply.mutable_offered()->Add(offer.candidates.begin(), offer.candidates.end());
    reply.set_offer_closed(offer.closed);
  }

  void vote(const wire::Request& request, wire::Reply& reply) {
    const Vote vote = bench().vote(compiled_of(request));
    reply.set_figure(static_cast<double>(vote.nans));
    reply.set_dissent(vote.dissent);
  }

  int audit(const wire::Request& request) {
    const CompiledCandidate& compiled = compiled_of(request);
    AuditRequest audit{std::chrono::duration<double>(request.fair_seconds()),
                       std::chrono::duration<double>(request.longest_seconds())};
    for (const wire::Request& judge : request.judges()) audit.judges.push_back(&compiled_of(judge));
    return bench().audit(compiled, audit);
  }

  const CompiledCandidate& compiled_of(const wire::Request& request) {
    const std::string identity = identity_of(request.candidate());
    if (request.has_launch()) {
      CompiledCandidate compiled{request.candidate(), request.launch()};
      for (const auto& [key, image] : request.images())
        compiled.cubins.insert(*cubins_.try_emplace(key, std::make_shared<jit::Cubin>(jit::Cubin{key, image})).first);
      candidates_[identity] = std::move(compiled);
    }
    return candidates_.at(identity);
  }

  Bench& bench() {
    if (!bench_) bench_ = services_.make_bench(std::stoi(arguments_.at(1)), arguments_.at(2));
    return *bench_;
  }

  const WorkerServices& services_;
  const std::vector<std::string> arguments_;
  std::unique_ptr<Bench> bench_;
  std::map<std::string, CompiledCandidate> candidates_;
  std::map<std::string, std::shared_ptr<const jit::Cubin>> cubins_;
};

bool has_server_socket() {
  struct stat status{};
  return fstat(kWorkerSocket, &status) == 0 && S_ISSOCK(status.st_mode);
}

}  // namespace

// Every way out is _exit: the driver's own clean-up can block on a kernel that hangs, and the system's cannot.
void run_worker(std::span<char* const> command_line, const WorkerServices& services) {
  if (command_line.size() < 2 || !has_server_socket()) {
    std::fputs("warptune-worker is started by warptuned; run `warptune serve` instead\n", stderr);
    _exit(2);
  }
  const std::string_view role = command_line[1];
  if (role == "compile-ahead") setpriority(PRIO_PROCESS, 0, std::max(kAheadNiceness, getpriority(PRIO_PROCESS, 0)));
  fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC);
  const Channel channel(kWorkerSocket);

  // This outlives no server, whatever the main thread is stuck in. PR_SET_PDEATHSIG would follow the server's thread.
  std::thread([&channel] {
    if (!channel.closes_by(Deadline::max())) return;
    kill(-getpid(), SIGKILL);  // Its group, which may hold an nvcc.
    _exit(0);
  }).detach();

  Responder responder(services, {command_line.begin() + 1, command_line.end()});
  if (channel.send(wire::Reply()) != Channel::Outcome::kDone) _exit(0);
  if (role == "bench") responder.warm_up();

  for (wire::Request request; channel.receive(request) == Channel::Outcome::kDone;) {
    const wire::Reply reply = responder.answer(request);
    if (channel.send(reply) != Channel::Outcome::kDone || reply.failure() == v1::Failure::KIND_CRASH) break;
  }
  _exit(0);
}

}  // namespace warptune::tuner
