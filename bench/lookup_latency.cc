// How long lookups take beside an empty RPC, with many tuned problems and a job running. It needs no GPU.
//
// The server, its store and its gRPC port are the real ones, in this process. The times that it is given are made up
// from the cost model, and so are its GPU's. Its compiler answers at once: no figure includes a compile.
#include <fmt/format.h>
#include <grpcpp/create_channel.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <random>
#include <set>
#include <thread>

#include "core/base/fail.h"
#include "core/base/files.h"
#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/devices.h"
#include "server/api/rpc_server.h"
#include "server/api/service.h"
#include "warptune/v1/tuner.grpc.pb.h"

namespace warptune::server {
namespace {

using Clock = std::chrono::steady_clock;
using Answer = v1::LookupResponse;

class InstantCompiler final : public jit::Compiler {
 public:
  jit::PendingCubin request(const jit::Source& source, jit::Urgency urgency, std::stop_token) override {
    constexpr size_t kUsualCubinBytes = 30'000;
    if (urgency == jit::Urgency::kLookup) ++for_lookups;
    std::promise<std::shared_ptr<const jit::Cubin>> promise;
    promise.set_value(std::make_shared<const jit::Cubin>(
        jit::Cubin{.key = jit::key_of(source), .image = std::string(kUsualCubinBytes, 'x')}));
    return promise.get_future().share();
  }

  std::atomic<int> for_lookups = 0;
};

/// A sample takes a millisecond, as on a GPU.
class ModelBench final : public tuner::Bench {
 public:
  explicit ModelBench(v1::Device device) : device_(std::move(device)) {}

  [[nodiscard]] const v1::Device& device() const override { return device_; }
  tuner::BenchCandidates open(const v1::Problem&) override { return {}; }
  void check(const tuner::CompiledCandidate&) override {}
  double sample(const tuner::CompiledCandidate& compiled) override {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return compiled.candidate.predicted_us();
  }
  v1::Conditions conditions() override { return {}; }

 private:
  v1::Device device_;
};

/// Products that differ from each other, with m from 1 and n and k from 256 to 16384, even in the logarithm.
class RandomProducts {
 public:
  struct Product {
    std::string line;
    std::array<int, 3> region;  ///< Each size to within a factor of 4.
  };

  Product next() {
    while (true) {
      const int m = size(1, 1), n = size(256, 64), k = size(256, 64);
      const auto coarse = [](int extent) { return static_cast<int>(std::log2(extent) / 2); };
      const auto [line, is_new] = seen_.insert(fmt::format("gemm m={} n={} k={} dtype=bf16 b=col", m, n, k));
      if (is_new) return {*line, {coarse(m), coarse(n), coarse(k)}};
    }
  }

 private:
  int size(int least, int step) {
    constexpr double kLargest = 16384;
    const double extent = std::exp(std::uniform_real_distribution(std::log(least), std::log(kLargest))(random_));
    return static_cast<int>(extent) / step * step;
  }

  std::mt19937_64 random_{1};
  std::set<std::string> seen_;
};

/// Each problem's winner is one of the cubins that the cost model likes in its region, with the work divided for it.
void fill(Service& service, const std::vector<RandomProducts::Product>& products, const v1::Device& device) {
  constexpr int kBatch = 5000, kCubinsInARegion = 8;
  std::map<std::array<int, 3>, std::vector<v1::Candidate>> liked;
  v1::ImportResultsRequest request;
  for (size_t n = 0; n < products.size(); ++n) {
    const v1::Problem problem = parse_problem(products[n].line);
    std::vector<v1::Candidate>& choices = liked[products[n].region];
    v1::Candidate best;
    if (choices.empty()) {
      choices = kernels::diverse_candidates(problem, device, kCubinsInARegion, 1);
      for (v1::Candidate& each : choices) each.mutable_config()->resize(each.config().find(",stream="));
    }
    for (const v1::Candidate& choice : choices) {
      const v1::Candidate fitted = kernels::complete(problem, device, choice.family(), choice.config());
      if (!best.has_predicted_us() || fitted.predicted_us() < best.predicted_us()) best = fitted;
    }
    v1::Result& result = *request.add_results();
    result.set_problem(problem.text());
    result.set_device(device.name());
    *result.mutable_own()->mutable_candidate() = best;
    result.mutable_own()->mutable_timing()->set_median_us(best.predicted_us());
    if (request.results_size() < kBatch && n + 1 < products.size()) continue;
    for (const auto response = service.import_results(request); const auto& entry : response.entries()) {
      if (!entry.reason().empty()) fail(Code::kInternal, "a result was refused: {}", entry.reason());
    }
    request.Clear();
  }
}

struct Series {
  std::string name;
  bool is_tuned = false;
  bool wants_launch = false;
  bool is_canonical = true;
  std::vector<double> us;
  int as_expected = 0;  ///< Answers with the source that the name says.

  [[nodiscard]] double quantile(double share) const {
    std::vector<double> sorted = us;
    std::ranges::sort(sorted);
    return sorted.at(static_cast<size_t>(share * static_cast<double>(sorted.size() - 1)));
  }
};

template <class Call>
double time_us(const Call& call) {
  grpc::ClientContext context;
  const Clock::time_point start = Clock::now();
  const grpc::Status status = call(&context);
  if (!status.ok()) fail(Code::kInternal, "a call failed: {}", status.error_message());
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

int run(int argc, char** argv) {
  size_t tuned = 100'000, rounds = 2000;
  std::string database;
  CLI::App app(
      "Times lookups beside an empty RPC. Exit status 1 if exact ones take over 2 times as long, or nearest ones 4.");
  app.add_option("--tuned", tuned, "How many problems are tuned")->capture_default_str()->check(CLI::PositiveNumber);
  app.add_option("--rounds", rounds, "How many calls of each kind")->capture_default_str()->check(CLI::PositiveNumber);
  app.add_option("--db", database, "Keep the made-up results in this file, for a later run with the same --tuned");
  CLI11_PARSE(app, argc, argv);
  if (3 * rounds > tuned)
    fail(Code::kInvalidArgument, "no problem is asked for twice, so --tuned must be 3 times --rounds");
  spdlog::set_level(spdlog::level::warn);

  const TemporaryFolder scratch(std::filesystem::temp_directory_path());
  const Options options{.database = database.empty() ? scratch.path() / "results.db" : std::filesystem::path(database),
                        .cubin_cache = scratch.path() / "cubins"};
  // A name of its own keeps the made-up times away from every real device's.
  v1::Device device = *std::ranges::find(kernels::built_in_devices(), "h200-sxm", &v1::Device::name);
  device.set_name("made-up");
  const auto compiler = std::make_shared<InstantCompiler>();
  const auto shared = std::make_shared<Service>(
      options, Host{.probe_gpus = [&] { return std::vector<tuner::Gpu>{{.device = device}}; },
                    .make_bench = [&](const tuner::Gpu&,
                                      const auto& /*libraries*/) { return std::make_unique<ModelBench>(device); },
                    .compiler = compiler});
  Service& service = *shared;
  service.precomputer().refresh();  // Another build may have filled the database.

  RandomProducts random;
  std::vector<RandomProducts::Product> products(tuned);
  std::ranges::generate(products, [&] { return random.next(); });
  const auto known = service.list_devices({}).devices();
  if (std::ranges::none_of(known, [&](const auto& each) { return each.result_count() >= std::ssize(products); }))
    fill(service, products, device);

  v1::SubmitJobRequest tuning;
  for (size_t n = 1; n <= rounds; ++n)
    tuning.add_problems()->set_text(fmt::format("gemm m={} n=4096 k=4096 dtype=f16", n));
  const int64_t job = service.submit_job(tuning).id();

  Activity activity;
  const Gate gate({.allow_custom = true});
  const RpcServer server([&] { return std::shared_ptr(shared); }, gate, activity, scratch.path() / "socket",
                         "127.0.0.1:0");
  const auto stub = v1::Tuner::NewStub(grpc::CreateChannel(server.address(), grpc::InsecureChannelCredentials()));
  Series empty{"empty RPC"};
  std::array<Series, 5> lookups = {Series{"exact", true, false},
                                   {"exact, with its Launch", true, true},
                                   {"exact, with its Launch, spelt otherwise", true, true, false},
                                   {"nearest", false, false},
                                   {"nearest, with its Launch", false, true}};
  std::ranges::shuffle(products, std::mt19937_64(2));
  auto next_tuned = products.begin();
  for (size_t round = 0; round < rounds; ++round) {
    for (Series& series : lookups) {
      // With no keys to look for, the handler does nothing.
      v1::ArtifactKeys none;
      empty.us.push_back(time_us([&](auto* context) { return stub->FindMissingArtifacts(context, {}, &none); }));
      v1::LookupRequest request;
      request.mutable_problem()->set_text(series.is_tuned ? next_tuned++->line : random.next().line);
      if (!series.is_canonical) request.mutable_problem()->mutable_text()->append(" a=row");
      if (series.wants_launch) request.mutable_capabilities()->set_launcher_level(UINT32_MAX);
      Answer answer;
      series.us.push_back(time_us([&](auto* context) { return stub->Lookup(context, request, &answer); }));
      series.as_expected +=
          answer.source() == (series.is_tuned ? Answer::SOURCE_EXACT : Answer::SOURCE_NEAREST) ? 1 : 0;
    }
  }
  const v1::Job running = service.get_job(job);
  if (running.state() != v1::Job::STATE_RUNNING) fail(Code::kInternal, "the job ended before the lookups did");
  service.close();

  fmt::print(
      "| call | median us | 90% us | 99% us | median over the empty RPC's | with that source "
      "|\n|---|--:|--:|--:|--:|--:|\n");
  const auto ratio_of = [&](const Series& series) { return series.quantile(0.5) / empty.quantile(0.5); };
  const auto print = [&](const Series& series, const std::string& sources) {
    fmt::print("| {} | {:.0f} | {:.0f} | {:.0f} | {:.2f} | {} |\n", series.name, series.quantile(0.5),
               series.quantile(0.9), series.quantile(0.99), ratio_of(series), sources);
  };
  print(empty, "");
  for (const Series& series : lookups) print(series, fmt::format("{} of {}", series.as_expected, rounds));
  fmt::print("\n{} tuned problems. Meanwhile the job tuned {}, and the lookups needed {} cubins.\n", tuned,
             running.finished_count(), compiler->for_lookups.load());
  return std::ranges::all_of(lookups, [&](const Series& each) { return ratio_of(each) <= (each.is_tuned ? 2 : 4); })
             ? 0
             : 1;
}

}  // namespace
}  // namespace warptune::server

int main(int argc, char** argv) {
  try {
    return warptune::server::run(argc, argv);
  } catch (const std::exception& error) {
    fmt::print(stderr, "lookup_latency: {}\n", error.what());
    return 2;
  }
}
