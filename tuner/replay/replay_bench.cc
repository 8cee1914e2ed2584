#include "tuner/replay/replay_bench.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/fail.h"
#include "core/problem/objective.h"
#include "core/problem/result.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/own_families.h"

namespace warptune::tuner {
namespace {

/// Counts doublings of an extent. A difference in kind counts as several.
double problem_distance(const v1::Problem& a, const v1::Problem& b) {
  constexpr double kOtherKind = 4;
  constexpr double kOtherPass = 1000;
  double distance = a.conv().pass() == b.conv().pass() ? 0 : kOtherPass;
  distance += kOtherKind * std::abs(a.tensors_size() - b.tensors_size());
  for (int t = 0; t < std::min(a.tensors_size(), b.tensors_size()); ++t) {
    const auto& x = a.tensors(t).shape();
    const auto& y = b.tensors(t).shape();
    if (a.tensors(t).dtype() != b.tensors(t).dtype()) distance += kOtherKind;
    distance += kOtherKind * std::abs(x.size() - y.size());
    for (auto i = x.rbegin(), j = y.rbegin(); i != x.rend() && j != y.rend(); ++i, ++j) {
      distance += std::abs(std::log2((static_cast<double>(*i) + 1) / (static_cast<double>(*j) + 1)));
    }
  }
  return distance;
}

/// A recording outlives the parameters of its day: retired ones are left out, and new ones take their defaults.
v1::Candidate with_current_parameters(const v1::Candidate& recorded, const v1::Problem& problem,
                                      const v1::Device& device) {
  if (kernels::is_library(recorded.family())) return recorded;
  try {
    const kernels::OwnFamily& family = kernels::own_family_named(recorded.family(), problem);
    const kernels::Values values = kernels::parse_config(recorded.config());
    std::string config;
    for (const kernels::Space::Parameter& parameter : family.space.parameters()) {
      if (const auto found = values.find(parameter.name); found != values.end()) {
        config += fmt::format("{}={},", parameter.name, found->second);
      }
    }
    return kernels::complete(problem, device, family.name, config);
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    return recorded;  // A search passes over what does not fit.
  }
}

class ReplayBench final : public Bench {
 public:
  explicit ReplayBench(std::shared_ptr<const Recording> recording)
      : recording_(std::move(recording)), device_(replay_device(*recording_)) {}

  [[nodiscard]] const v1::Device& device() const override { return device_; }

  BenchCandidates open(const v1::Problem& problem) override {
    trials_.clear();
    const RecordedSearch* search = find_search(*recording_, problem);
    if (search == nullptr) {
      fail(Code::kFailedPrecondition, "the recording of {} does not hold {}", recording_->device.name(),
           problem.text());
    }
    conditions_ = search->result.conditions();
    BenchCandidates offer{.closed = true};
    for (const v1::Trial& trial : search->trials) {
      const v1::Candidate candidate = with_current_parameters(trial.candidate(), problem, device_);
      if (trials_.try_emplace(identity_of(candidate), ReplayedTrial{&trial}).second)
        offer.candidates.push_back(candidate);
    }
    return offer;
  }

  void check(const CompiledCandidate& compiled) override { passing_trial(compiled); }

  double sample(const CompiledCandidate& compiled) override {
    ReplayedTrial& replayed = passing_trial(compiled);
    const auto& samples = replayed.trial->timing().samples_us();
    return samples[replayed.played++ % samples.size()];
  }

  v1::Conditions conditions() override { return conditions_; }

 private:
  struct ReplayedTrial {
    const v1::Trial* trial = nullptr;
    int played = 0;
  };

  ReplayedTrial& passing_trial(const CompiledCandidate& compiled) {
    const auto found = trials_.find(identity_of(compiled.candidate));
    if (found == trials_.end()) {
      fail(Code::kFailedPrecondition, "the recording of {} holds no time for {}; only a GPU can measure it",
           recording_->device.name(), identity_of(compiled.candidate));
    }
    const v1::Trial& trial = *found->second.trial;
    if (trial.has_failure()) throw CandidateFailure(trial.failure().kind(), trial.failure().reason());
    return found->second;
  }

  std::shared_ptr<const Recording> recording_;
  v1::Device device_;
  v1::Conditions conditions_;
  std::map<std::string, ReplayedTrial> trials_;
};

}  // namespace

v1::Device replay_device(const Recording& recording) {
  v1::Device device = recording.device;
  device.set_name(std::string(kReplayPrefix) + device.name());
  return device;
}

const RecordedSearch* find_search(const Recording& recording, const v1::Problem& problem) {
  const std::string line = with_objective(problem.text(), v1::OBJECTIVE_TIME);
  for (const RecordedSearch& search : recording.searches) {
    if (search.problem.text() == line) return &search;
  }
  return nullptr;
}

const RecordedSearch* nearest_search(const Recording& recording, const v1::Problem& problem) {
  if (const RecordedSearch* same = find_search(recording, problem)) return same;
  const RecordedSearch* nearest = nullptr;
  for (const RecordedSearch& search : recording.searches) {
    if (search.problem.operation_case() != problem.operation_case()) continue;
    if (nearest == nullptr || problem_distance(search.problem, problem) < problem_distance(nearest->problem, problem)) {
      nearest = &search;
    }
  }
  return nearest;
}

std::unique_ptr<Bench> make_replay_bench(std::shared_ptr<const Recording> recording) {
  return std::make_unique<ReplayBench>(std::move(recording));
}

}  // namespace warptune::tuner
