// A bench and a compiler that do as a test tells them. The catalog behind them is the real one.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "test/built_in_device.h"
#include "tuner/bench/bench.h"

namespace warptune::tuner {

struct ScriptedCompiler final : jit::Compiler {
  struct Request {
    std::string key;
    jit::Urgency urgency;
    std::stop_token stop;
  };

  jit::PendingCubin request(const jit::Source& source, jit::Urgency urgency, std::stop_token stop) override {
    jit::Cubin cubin{.key = jit::key_of(source), .image = "image", .registers = 96};
    if (is_defective(cubin.key)) cubin.defect = "it spills";
    requests.push_back({cubin.key, urgency, std::move(stop)});
    auto& promise = promises.emplace_back();
    if (!never_ends(cubin.key)) promise.set_value(std::make_shared<const jit::Cubin>(std::move(cubin)));
    return promise.get_future().share();
  }

  std::function<bool(const std::string& key)> is_defective = [](auto&) { return false; };
  std::function<bool(const std::string& key)> never_ends = [](auto&) { return false; };
  std::vector<Request> requests;
  std::vector<std::promise<std::shared_ptr<const jit::Cubin>>> promises;
};

struct ScriptedBench final : Bench {
  [[nodiscard]] const v1::Device& device() const override { return model; }

  BenchCandidates open(const v1::Problem&) override { return offer; }

  void check(const CompiledCandidate& compiled) override {
    ++checks[identity_of(compiled.candidate)];
    on_check(compiled.candidate);
  }

  double sample(const CompiledCandidate& compiled) override {
    const std::string identity = identity_of(compiled.candidate);
    order.push_back(identity);
    return time_of(compiled.candidate, samples[identity]++);
  }

  std::optional<double> sample_chained(const CompiledCandidate& compiled) override {
    return chained_time_of(compiled.candidate);
  }

  v1::Conditions conditions() override {
    v1::Conditions conditions;
    conditions.set_sm_clock_mhz(1234);
    conditions.set_shared(shared_readings-- > 0);
    return conditions;
  }

  v1::Device model = test::built_in("h100");
  BenchCandidates offer;
  int shared_readings = 0;  ///< So many times the GPU is found to be shared.
  std::function<void(const v1::Candidate&)> on_check = [](auto&) {};
  /// `earlier` counts the samples that the candidate has had.
  std::function<double(const v1::Candidate&, int earlier)> time_of;
  std::function<std::optional<double>(const v1::Candidate&)> chained_time_of = [](auto&) { return std::nullopt; };

  // What it was asked, by identity.
  std::map<std::string, int> checks;
  std::map<std::string, int> samples;
  std::vector<std::string> order;
};

}  // namespace warptune::tuner
