#include "tuner/search/contest.h"

#include <algorithm>

#include "kernels/catalog/catalog.h"
#include "tuner/search/statistics.h"

namespace warptune::tuner {
namespace {

using namespace std::chrono_literals;

/// A first sample this close to the best gets a second.
constexpr double kWorthASecondLook = 1.08;
/// A racer whose best sample is this much slower than the leader's median is out.
constexpr double kClearlySlower = 1.02;
constexpr int kFinalRounds = 11;
/// Past the budget a race ends early, once it has run this long: slow launches must not multiply the budget.
constexpr std::chrono::seconds kLongestLateRace = 1s;
/// So many launches of the best are kept out of the budget for the closing races, which matters for very slow ones.
constexpr double kClosingLaunches = 24;
/// A launch this long is timed well enough by one sample.
constexpr double kLongLaunchUs = 50'000;

Field ranked(Field field) {
  std::erase_if(field, [](const Contestant* each) { return !each->is_standing(); });
  std::ranges::stable_sort(field, {}, &Contestant::latest_us);
  return field;
}

}  // namespace

Contestant::Contestant(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate,
                       jit::Compiler& compiler, jit::Urgency urgency, const std::stop_token& stop) {
  kernels::Plan plan = kernels::make_plan(problem, device, candidate);
  for (const jit::Source& source : plan.sources) pending.push_back(compiler.request(source, urgency, stop));
  *trial.mutable_candidate() = candidate;
  trial.set_revision(kernels::revision_of(candidate));
  trial.set_launch_digest(kernels::digest_of(plan.launch));
  entrant = {candidate, std::move(plan.launch)};
}

bool Contestant::is_compiled(std::chrono::milliseconds patience) const {
  return std::ranges::all_of(pending,
                             [&](const auto& cubin) { return cubin.wait_for(patience) == std::future_status::ready; });
}

void Contestant::collect_cubins() {
  for (const jit::PendingCubin& future : pending) {
    const std::shared_ptr<const jit::Cubin>& cubin = future.get();
    entrant.cubins[cubin->key] = cubin;
    v1::Resources& resources = *trial.mutable_resources();
    resources.set_registers(std::max(resources.registers(), cubin->registers));
    resources.set_spill_bytes(std::max(resources.spill_bytes(), cubin->spill_bytes));
    for (const v1::Step& step : entrant.launch.steps()) {
      resources.set_shared_bytes(
          std::max(resources.shared_bytes(), static_cast<int32_t>(step.kernel().shared_bytes())));
    }
    if (!cubin->defect.empty()) record_failure(v1::Failure::KIND_COMPILE, cubin->defect);
  }
}

void Contestant::record_failure(v1::Failure::Kind kind, const std::string& reason) {
  trial.mutable_failure()->set_kind(kind);
  trial.mutable_failure()->set_reason(reason);
}

bool Contestant::is_library() const { return kernels::is_library(entrant.candidate.family()); }

bool Contestant::shares_cubins_with(const Contestant& other) const {
  return std::ranges::equal(entrant.cubins, other.entrant.cubins,
                            [](const auto& a, const auto& b) { return a.first == b.first; });
}

Contest::Contest(const v1::Problem& problem, const SearchOptions& options, Bench& bench, jit::Compiler& compiler)
    : problem_(problem), options_(options), bench_(bench), compiler_(compiler) {}

Contest::~Contest() { abandoned_.request_stop(); }

Field Contest::screen(std::span<const v1::Candidate> candidates) {
  Field field;
  Field waiting;
  for (const v1::Candidate& candidate : candidates) {
    Contestant*& known = by_identity_[identity_of(candidate)];
    if (known == nullptr) {
      known = &contestants_.emplace_back(problem_, bench_.device(), candidate, compiler_, jit::Urgency::kNeeded,
                                         abandoned_.get_token());
      waiting.push_back(known);
    }
    if (std::ranges::count(field, known) == 0) field.push_back(known);
  }
  progress_.planned += static_cast<int>(waiting.size());

  while (!waiting.empty() && !is_out_of_time()) {
    auto next = std::ranges::find_if(waiting, [](const Contestant* each) { return each->is_compiled(0ms); });
    if (next == waiting.end() && waiting.front()->is_compiled(5ms)) next = waiting.begin();
    if (next == waiting.end()) continue;
    // Libraries need no compile and so come first. With very slow launches they must leave time for the others.
    const bool yields = (*next)->is_library() && progress_.best_us > kLongLaunchUs && elapsed() > budget_ / 4;
    if (!yields) try_out(**next);
    waiting.erase(next);
    ++progress_.tried;
    if (options_.on_progress) options_.on_progress(progress_);
  }
  return ranked(field);
}

void Contest::try_out(Contestant& contestant) {
  contestant.tried = true;
  contestant.collect_cubins();
  if (contestant.trial.has_failure()) return;
  try {
    bench_.check(contestant.entrant);
  } catch (const CandidateFailure& failure) {
    contestant.record_failure(failure.kind(), failure.what());
    return;
  }
  const std::optional<double> first = sample(contestant);
  if (first && *first < kLongLaunchUs && *first < kWorthASecondLook * best_own_us_.value_or(*first)) sample(contestant);
  if (!contestant.is_standing()) return;

  const double us = contestant.latest_us = median_of(contestant.samples);
  progress_.best_us = std::min(us, progress_.best_us.value_or(us));
  if (!contestant.is_library()) best_own_us_ = std::min(us, best_own_us_.value_or(us));
}

std::optional<double> Contest::sample(Contestant& contestant) {
  try {
    return contestant.samples.emplace_back(bench_.sample(contestant.entrant));
  } catch (const CandidateFailure& failure) {
    contestant.record_failure(failure.kind(), failure.what());
    return std::nullopt;
  }
}

Field Contest::race(Field field, size_t size, int rounds) {
  field.resize(std::min(size, field.size()));
  if (field.size() < 2) return field;
  return interleave(field, rounds, true);
}

Field Contest::run_final(const Field& field) {
  for (Contestant* contestant : field) {
    contestant->samples.clear();
    contestant->trial.set_finalist(true);
  }
  return interleave(field, kFinalRounds, false);
}

/// Clocks drift as the GPU warms, so only samples from the same rounds are compared, and the order rotates.
Field Contest::interleave(const Field& field, int rounds, bool drops) {
  const auto deadline = std::max<std::chrono::duration<double>>(budget_ - closing_time() * (drops ? 0.75 : 0),
                                                                elapsed() + kLongestLateRace);
  std::map<const Contestant*, std::vector<double>> fresh;
  Field running = field;
  for (int round = 0; round < rounds && running.size() > (drops ? 1 : 0); ++round) {
    for (Contestant* contestant : running) {
      if (const std::optional<double> us = sample(*contestant)) {
        fresh[contestant].push_back(*us);
        contestant->latest_us = median_of(fresh[contestant]);
      }
    }
    const Field order = ranked(running);
    std::erase_if(running, [&](const Contestant* each) {
      return !each->is_standing() ||
             (drops && round > 0 && std::ranges::min(fresh[each]) > kClearlySlower * order.front()->latest_us);
    });
    if (running.empty() || elapsed() > deadline || options_.stop.stop_requested()) break;
    std::ranges::rotate(running, running.begin() + 1);
  }
  // One that was dropped early keeps a median of other rounds, which must not put it ahead of those that ran on.
  Field result = ranked(field);
  std::ranges::stable_partition(result, [&](Contestant* each) { return std::ranges::count(running, each) > 0; });
  return result;
}

Field Contest::standing(bool libraries) {
  Field field;
  for (Contestant& contestant : contestants_) {
    if (contestant.is_library() == libraries) field.push_back(&contestant);
  }
  return ranked(field);
}

bool Contest::is_out_of_time() const {
  return options_.stop.stop_requested() || (best_own_us_ && elapsed() + closing_time() > budget_);
}

std::chrono::duration<double> Contest::closing_time() const {
  return std::chrono::duration<double, std::micro>(kClosingLaunches * best_own_us_.value_or(0));
}

std::chrono::duration<double> Contest::elapsed() const { return std::chrono::steady_clock::now() - start_; }

std::vector<v1::Trial> Contest::trials() const {
  std::vector<v1::Trial> trials;
  for (const Contestant& contestant : contestants_) {
    if (!contestant.tried) continue;
    trials.push_back(contestant.trial);
    if (contestant.is_standing()) *trials.back().mutable_timing() = timing_of(contestant.samples);
  }
  return trials;
}

}  // namespace warptune::tuner
