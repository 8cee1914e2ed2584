#include "tuner/search/contest.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "kernels/ops/custom/custom.h"
#include "tuner/search/statistics.h"

namespace warptune::tuner {
namespace {

using namespace std::chrono_literals;

/// A first sample this close to the best gets a second.
constexpr double kWorthASecondLook = 1.08;
/// A racer whose best sample is this much slower than the leader's median is out.
constexpr double kClearlySlower = 1.02;
constexpr int kFinalRounds = 11;
constexpr int kFinalRepeats = 2;
/// Past the budget a race ends early, once it has run this long: slow launches must not multiply the budget.
constexpr std::chrono::seconds kLongestLateRace = 1s;
/// So many launches of the best are kept out of the budget for the closing races, which matters for very slow ones.
constexpr double kClosingLaunches = 24;
/// A launch this long is timed well enough by one sample.
constexpr double kLongLaunchUs = 50'000;

/// Of the search before it. A search may have two audits: of its own best kernel, and of a library that beats that.
constexpr double kShareForAudit = 0.08;

/// With energy as the objective, the rest of the budget goes to measuring it.
constexpr double kShareForTiming = 0.4;
constexpr size_t kLeastEnergySamples = 4;
constexpr int kFinalEnergyRounds = 3;
/// A GPU that does anything draws a third of its limit, so a launch this much slower cannot use less energy.
constexpr double kHopelessForEnergy = 3;

Field ranked(Field field) {
  std::erase_if(field, [](const Contestant* each) { return !each->is_standing(); });
  std::ranges::stable_sort(field, {}, &Contestant::latest_us);
  return field;
}

}  // namespace

Contestant::Contestant(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate,
                       jit::Compiler& compiler, jit::Urgency urgency, const std::stop_token& stop) {
  *trial.mutable_candidate() = entrant.candidate = candidate;
  trial.set_revision(kernels::revision_of(problem, candidate));
  kernels::Plan plan;
  try {
    plan = kernels::make_plan(problem, device, candidate);
  } catch (const Error& error) {
    if (!problem.has_custom() || error.code() != Code::kInvalidArgument) throw;
    const v1::Kernel::Variant* variant = kernels::custom::variant_of(problem, candidate);
    record_failure(
        variant != nullptr && variant->cubin().empty() ? v1::Failure::KIND_COMPILE : v1::Failure::KIND_LAUNCH,
        error.what());
  }
  for (const jit::Source& source : plan.sources) pending.push_back(compiler.request(source, urgency, stop));
  trial.set_launch_digest(kernels::digest_of(plan.launch));
  entrant.launch = std::move(plan.launch);
}

Contestant::Contestant(kernels::Plan plan, jit::Compiler& compiler) : entrant{{}, std::move(plan.launch)} {
  for (const jit::Source& source : plan.sources) pending.push_back(compiler.request(source, jit::Urgency::kNeeded, {}));
}

bool Contestant::is_compiled(std::chrono::milliseconds patience) const {
  return std::ranges::all_of(pending,
                             [&](const auto& cubin) { return cubin.wait_for(patience) == std::future_status::ready; });
}

void Contestant::collect_cubins() {
  for (const jit::PendingCubin& future : pending) {
    const std::shared_ptr<const jit::Cubin>& cubin = future.get();
    entrant.cubins[cubin->key] = cubin;
    kernels::name_entries(*cubin, entrant.launch);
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

double Contestant::energy() const { return joules.empty() ? INFINITY : median_of(joules); }

v1::Trial Contestant::timed_trial() const {
  v1::Trial timed = trial;
  if (is_standing()) *timed.mutable_timing() = timing_of(samples);
  if (is_standing() && !joules.empty()) timed.set_joules(energy());
  return timed;
}

bool Contestant::shares_cubins_with(const Contestant& other) const {
  return std::ranges::equal(entrant.cubins, other.entrant.cubins,
                            [](const auto& a, const auto& b) { return a.first == b.first; });
}

Contest::Contest(const v1::Problem& problem, const SearchOptions& options, Bench& bench, jit::Compiler& compiler)
    : problem_(problem), options_(options), bench_(bench), compiler_(compiler) {
  if (options.objective == v1::OBJECTIVE_ENERGY) budget_ *= kShareForTiming;
  for (const v1::Trial& trial : options.known) known_digests_[identity_of(trial.candidate())] = trial.launch_digest();
  for (const v1::Candidate& hint : options.hints) known_digests_.erase(identity_of(hint));
}

Contest::~Contest() { abandoned_.request_stop(); }

Contestant* Contest::enter(const v1::Problem& problem, const v1::Candidate& candidate) {
  Contestant*& known = by_identity_[identity_of(candidate)];
  if (known != nullptr) return nullptr;
  ++progress_.planned;
  return known = &contestants_.emplace_back(problem, bench_.device(), candidate, compiler_, jit::Urgency::kNeeded,
                                            abandoned_.get_token());
}

Contestant* Contest::take_compiled(Field& waiting) {
  auto next = std::ranges::find_if(waiting, [](const Contestant* each) { return each->is_compiled(0ms); });
  if (next == waiting.end() && waiting.front()->is_compiled(5ms)) next = waiting.begin();
  if (next == waiting.end()) return nullptr;
  Contestant* taken = *next;
  waiting.erase(next);
  return taken;
}

Field Contest::screen(std::span<const v1::Candidate> candidates) {
  Field field;
  Field waiting;
  for (const v1::Candidate& candidate : candidates) {
    if (Contestant* added = enter(problem_, candidate)) {
      const auto known = known_digests_.find(identity_of(candidate));
      const bool is_known =
          known != known_digests_.end() && known->second == added->trial.launch_digest() && !added->is_library();
      if (!is_known) waiting.push_back(added);
      progress_.planned -= is_known ? 1 : 0;
    }
    Contestant* entered = by_identity_[identity_of(candidate)];
    if (std::ranges::count(field, entered) == 0) field.push_back(entered);
  }

  while (!waiting.empty() && !is_out_of_time()) {
    Contestant* next = take_compiled(waiting);
    // Libraries need no compile and so come first. With very slow launches they must leave time for the others.
    if (next == nullptr || (next->is_library() && progress_.best_us > kLongLaunchUs && elapsed() > budget_ / 4))
      continue;
    try_out(*next);
  }
  return ranked(field);
}

void Contest::try_out(Contestant& contestant, const std::function<void()>& check) {
  contestant.tried = true;
  own_tried_ += contestant.is_library() ? 0 : 1;
  ++progress_.tried;
  contestant.collect_cubins();
  if (!contestant.trial.has_failure()) check_and_time(contestant, check);
  progress_.latest = contestant.timed_trial();
  if (options_.on_progress) options_.on_progress(progress_);
}

void Contest::reinstate(Contestant& contestant) {
  contestant.trial.clear_failure();
  check_and_time(contestant, {});
}

bool Contest::audit_first(const Field& ranking,
                          const std::function<std::vector<const Entrant*>(const Contestant&)>& judges_of) {
  if (!options_.audits) return true;
  for (Contestant* contestant : ranking) {
    if (!contestant->is_standing()) continue;
    if (contestant->is_audited) break;
    const auto start = elapsed();
    AuditRequest request{.fair_time = kShareForAudit * (start - audit_time_)};
    request.longest_time = std::max(request.fair_time, options_.audit_patience);
    if (judges_of) request.judges = judges_of(*contestant);
    try {
      contestant->trial.set_audited_launches(bench_.audit(contestant->entrant, request));
      contestant->is_audited = true;
    } catch (const CandidateFailure& failure) {
      contestant->record_failure(failure.kind(), failure.what());
    }
    audit_time_ += elapsed() - start;
    if (contestant->is_audited || options_.stop.stop_requested()) break;
  }
  return ranking.empty() || ranking.front()->is_audited;
}

void Contest::check_and_time(Contestant& contestant, const std::function<void()>& check) {
  try {
    check ? check() : bench_.check(contestant.entrant);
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
  Field order = field;
  for (int repeat = 0;; ++repeat) {
    order = time_afresh(order);
    conditions_ = bench_.conditions();
    const bool is_disturbed = conditions_.shared() || conditions_.throttled();
    if (!is_disturbed || repeat == kFinalRepeats || order.empty() || options_.stop.stop_requested()) break;
    std::this_thread::sleep_for(options_.calming_time * (1 << repeat));
  }
  favour_incumbents(order);
  return order;
}

Field Contest::with_incumbents(Field field) {
  for (const v1::Candidate& incumbent : options_.incumbents) {
    const auto found = by_identity_.find(identity_of(incumbent));
    if (found != by_identity_.end() && found->second->is_standing() && std::ranges::count(field, found->second) == 0)
      field.push_back(found->second);
  }
  return field;
}

/// An own kernel defends its place against own kernels, and a library's against the library's.
void Contest::favour_incumbents(Field& order) {
  for (Contestant* incumbent : with_incumbents({})) {
    const auto holder = std::ranges::find(order, incumbent);
    const auto challenger = std::ranges::find(order, incumbent->is_library(), &Contestant::is_library);
    if (holder != order.end() && !is_clear_gain(cost_of(**challenger), cost_of(*incumbent)))
      std::rotate(challenger, holder, holder + 1);
  }
}

v1::Timing Contest::cost_of(const Contestant& contestant) const {
  return timing_of(options_.objective == v1::OBJECTIVE_ENERGY ? contestant.joules : contestant.samples);
}

Field Contest::time_afresh(const Field& field) {
  for (Contestant* contestant : field) {
    contestant->samples.clear();
    contestant->trial.set_finalist(true);
  }
  Field order = interleave(field, kFinalRounds, false);
  if (options_.objective != v1::OBJECTIVE_ENERGY) return order;
  for (Contestant* contestant : order) contestant->joules.clear();
  for (int round = 0; round < kFinalEnergyRounds && (round == 0 || !options_.stop.stop_requested()); ++round) {
    for (Contestant* contestant : order) measure_energy(*contestant);
  }
  order = ranked(order);
  std::ranges::stable_sort(order, {}, &Contestant::energy);
  return order;
}

void Contest::measure_energy(Contestant& contestant) {
  try {
    if (contestant.is_standing()) contestant.joules.push_back(bench_.joules(contestant.entrant));
  } catch (const CandidateFailure& failure) {
    contestant.record_failure(failure.kind(), failure.what());
  }
}

Field Contest::least_hungry(const Field& field, size_t size) {
  Field measured;
  for (Contestant* contestant : field) {
    const bool is_late =
        options_.stop.stop_requested() || (measured.size() >= kLeastEnergySamples && elapsed() > options_.budget);
    if (!measured.empty() && (is_late || contestant->latest_us > kHopelessForEnergy * field.front()->latest_us)) break;
    measure_energy(*measured.emplace_back(contestant));
  }
  measured = ranked(measured);
  std::ranges::stable_sort(measured, {}, &Contestant::energy);
  measured.resize(std::min(size, measured.size()));
  return measured;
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
  return options_.stop.stop_requested() || (options_.trials > 0 && own_tried_ >= options_.trials) ||
         (best_own_us_ && elapsed() + closing_time() > budget_);
}

std::chrono::duration<double> Contest::closing_time() const {
  return std::chrono::duration<double, std::micro>(kClosingLaunches * best_own_us_.value_or(0));
}

std::chrono::duration<double> Contest::elapsed() const { return std::chrono::steady_clock::now() - start_; }

std::vector<v1::Trial> Contest::trials() const {
  std::vector<v1::Trial> trials;
  for (const Contestant& contestant : contestants_) {
    if (contestant.tried) trials.push_back(contestant.timed_trial());
  }
  return trials;
}

SearchOutcome Contest::outcome(const Field& finalists) {
  SearchOutcome outcome{{}, trials()};
  v1::Result& result = outcome.result;
  if (finalists.size() > 1) result.set_tie(intervals_overlap(cost_of(*finalists[0]), cost_of(*finalists[1])));
  result.set_problem(problem_.text());
  result.set_name(problem_.name());
  result.set_device(bench_.device().name());
  result.set_driver(bench_.device().driver());
  result.set_compiler(compiler_for(problem_));
  result.set_objective(options_.objective);
  result.set_tried(static_cast<int>(outcome.trials.size()));
  result.set_failed(static_cast<int>(std::ranges::count_if(outcome.trials, &v1::Trial::has_failure)));
  result.set_flops(flops_of(problem_));
  result.set_bytes(traffic_bytes_of(problem_));
  *result.mutable_conditions() = conditions_;
  result.set_search_seconds(elapsed().count());
  result.set_audit_seconds(audit_time_.count());
  return outcome;
}

}  // namespace warptune::tuner
