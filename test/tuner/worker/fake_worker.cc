// A worker with no CUDA, which does what the name of a problem, the config of a candidate or a source tells it to.
// It notes each thing that it starts on, after its process id, in the file `log` of the folder FAKE_WORKER_FOLDER.
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "core/base/environment.h"
#include "tuner/worker/serve.h"
#include "warptune/error.h"

namespace warptune::tuner {
namespace {

std::filesystem::path fake_file(const std::string& name) {
  return std::filesystem::path(environment_variable("FAKE_WORKER_FOLDER")) / name;
}

void obey(const std::string& order) {
  std::ofstream(fake_file("log"), std::ios::app) << std::to_string(getpid()) + ' ' + order + '\n';
  // An order that starts with "wait" lasts until the file `go` exists.
  while (order.starts_with("wait") && !std::filesystem::exists(fake_file("go"))) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  if (order == "slow") std::this_thread::sleep_for(std::chrono::milliseconds(600));
  if (order == "abort") std::abort();
  if (order == "killed" || (order == "killed-once" && std::filesystem::create_directory(fake_file("killed")))) {
    std::raise(SIGKILL);
  }
  if (order == "trap") throw CandidateFailure(v1::Failure::KIND_CRASH, "illegal instruction");
  if (order == "wrong") throw CandidateFailure(v1::Failure::KIND_WRONG, "d[1,2] is \xff");
  if (order == "huge") throw Error(Code::kResourceExhausted, "out of memory");
  if (order == "lost") throw Error(Code::kUnavailable, "the device is lost");
}

/// The file `name`, if a test has written it, holds an order.
void obey_file(const std::string& name) {
  if (std::string order; std::ifstream(fake_file(name)) >> order) obey(order);
}

class ScriptedBench final : public Bench {
 public:
  [[nodiscard]] const v1::Device& device() const override { return device_; }

  BenchCandidates open(const v1::Problem& problem) override {
    obey_file("on-open");
    obey(problem.name());
    rows_ = static_cast<double>(problem.gemm().m());
    BenchCandidates offer{.closed = true};
    offer.candidates.emplace_back().set_family("library");
    return offer;
  }

  void check(const CompiledCandidate& compiled) override { obey(compiled.candidate.config()); }

  /// A sum that shows which problem, launch and cubins arrived.
  double sample(const CompiledCandidate& compiled) override {
    obey(compiled.candidate.config());
    double sum = rows_ + static_cast<double>(compiled.launch.scratch_bytes());
    for (const auto& [key, cubin] : compiled.cubins) sum += static_cast<double>(cubin->image.size());
    return sum;
  }

  v1::Conditions conditions() override {
    v1::Conditions conditions;
    conditions.set_sm_clock_mhz(1980);
    return conditions;
  }

 private:
  v1::Device device_;
  double rows_ = 0;
};

std::vector<Gpu> fake_gpus() {
  obey_file("on-start");
  Gpu gpu{.ordinal = 3, .uuid = "GPU-3"};
  gpu.device.set_name("fake");
  return {gpu};
}

jit::Cubin fake_compile(const jit::Source& source, const std::filesystem::path& /*artifacts*/) {
  obey(source.text);
  return {.key = jit::key_of(source), .image = "code of " + source.text, .registers = getpriority(PRIO_PROCESS, 0)};
}

std::unique_ptr<Bench> fake_bench(int /*ordinal*/, const std::filesystem::path& /*cache_dir*/) {
  obey_file("on-start");
  return std::make_unique<ScriptedBench>();
}

}  // namespace
}  // namespace warptune::tuner

int main(int argc, char** argv) {
  using namespace warptune::tuner;
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  run_worker({argv, argv + argc}, {.list_gpus = fake_gpus, .compile = fake_compile, .make_bench = fake_bench});
}
