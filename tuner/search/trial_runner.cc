#include "tuner/search/trial_runner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <thread>

#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "tuner/search/method.h"
#include "tuner/search/statistics.h"

namespace warptune::tuner {
namespace {

using namespace std::chrono_literals;

/// A first sample this close to the best gets a second.
constexpr double kWorthASecondLook = 1.08;
/// A trial leaves a race when its best sample is this much slower than the median of the fastest.
constexpr double kClearlySlower = 1.02;
constexpr int kFinalRounds = 11;
constexpr int kFinalRepeats = 2;
/// The two best own kernels tie if their medians are this close. The second then wins if its chained time is this much
/// shorter.
constexpr double kTie = 1.005, kChainedGain = 1.02;
constexpr int kChainedRounds = 3;
/// Past the budget a race ends early, once it has run this long: slow launches must not multiply the budget.
constexpr std::chrono::seconds kLongestLateRace = 1s;
/// So many launches of the best are kept out of the budget for the closing races, which matters for very slow ones.
constexpr double kClosingLaunches = 24;
/// A launch this long is timed well enough by one sample.
constexpr double kLongLaunchUs = 50'000;

/// An audit gets this share of the search's time. There may be two: of the best own kernel, and of a faster library.
constexpr double kShareForAudit = 0.08;

/// With energy as the objective, this share of the budget goes to timing, and the rest to measuring energy.
constexpr double kShareForTiming = 0.4;
constexpr size_t kLeastEnergySamples = 4;
constexpr int kFinalEnergyRounds = 3;
/// A GPU that does anything draws a third of its limit, so a launch this much slower cannot use less energy.
constexpr double kHopelessForEnergy = 3;

/// A library's configuration starts with its algorithm or engine, and goes on with the settings of that.
std::string_view algorithm_of(const TrialState& trial) {
  const std::string_view config = trial.compiled.candidate.config();
  return config.substr(0, config.find(','));
}

TrialList ranked_by_energy(const TrialList& trials) {
  TrialList order = ranked(trials);
  std::ranges::stable_sort(order, {}, &TrialState::energy);
  return order;
}

}  // namespace

TrialList ranked(TrialList trials) {
  std::erase_if(trials, std::not_fn(&TrialState::has_passed));
  std::ranges::stable_sort(trials, {}, &TrialState::latest_us);
  return trials;
}

TrialList first_of(TrialList trials, size_t count) {
  trials.resize(std::min(count, trials.size()));
  return trials;
}

void TrialState::start(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate,
                       jit::Compiler& compiler, const std::stop_token& stop) {
  *record.mutable_candidate() = compiled.candidate = candidate;
  record.set_revision(kernels::revision_of(problem, candidate));
  kernels::Plan plan;
  try {
    plan = kernels::make_plan(problem, device, candidate);
  } catch (const Error& error) {
    const std::optional<v1::Failure::Kind> kind = method_for(problem).planning_failure(problem, candidate);
    if (!kind || error.code() != Code::kInvalidArgument) throw;
    record_failure(*kind, error.what());
  }
  start(std::move(plan), compiler, stop);
}

void TrialState::start(kernels::Plan plan, jit::Compiler& compiler, const std::stop_token& stop) {
  for (const jit::Source& source : plan.sources)
    pending.push_back(compiler.request(source, jit::Urgency::kNeeded, stop));
  record.set_launch_digest(kernels::digest_of(plan.launch));
  compiled.launch = std::move(plan.launch);
}

bool TrialState::is_compiled(std::chrono::milliseconds timeout) const {
  return std::ranges::all_of(pending,
                             [&](const auto& cubin) { return cubin.wait_for(timeout) == std::future_status::ready; });
}

void TrialState::collect_cubins() {
  for (const jit::PendingCubin& future : pending) {
    const std::shared_ptr<const jit::Cubin>& cubin = future.get();
    compiled.cubins[cubin->key] = cubin;
    kernels::name_entries(*cubin, compiled.launch);
    v1::Resources& resources = *record.mutable_resources();
    resources.set_registers(std::max(resources.registers(), cubin->registers));
    resources.set_spill_bytes(std::max(resources.spill_bytes(), cubin->spill_bytes));
    for (const v1::Step& step : compiled.launch.steps()) {
      resources.set_shared_bytes(
          std::max(resources.shared_bytes(), static_cast<int32_t>(step.kernel().shared_bytes())));
    }
    if (!cubin->defect.empty()) record_failure(v1::Failure::KIND_COMPILE, cubin->defect);
  }
}

void TrialState::record_failure(v1::Failure::Kind kind, const std::string& reason) {
  record.mutable_failure()->set_kind(kind);
  record.mutable_failure()->set_reason(reason);
}

bool TrialState::attempt(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const CandidateFailure& failure) {
    record_failure(failure.kind(), failure.what());
    return false;
  }
}

bool TrialState::is_library() const { return kernels::is_library(compiled.candidate.family()); }

double TrialState::energy() const { return joules.empty() ? INFINITY : median_of(joules); }

v1::Trial TrialState::timed_record() const {
  v1::Trial timed = record;
  if (has_passed()) *timed.mutable_timing() = timing_of(samples);
  if (has_passed() && !joules.empty()) timed.set_joules(energy());
  return timed;
}

bool TrialState::shares_cubins_with(const TrialState& other) const {
  return std::ranges::equal(compiled.cubins, other.compiled.cubins,
                            [](const auto& a, const auto& b) { return a.first == b.first; });
}

TrialRunner::TrialRunner(const v1::Problem& problem, const SearchOptions& options, Bench& bench,
                         jit::Compiler& compiler)
    : problem(problem), options(options), bench(bench), compiler(compiler) {
  if (options.objective == v1::OBJECTIVE_ENERGY) budget_ *= kShareForTiming;
  for (const v1::Trial& trial : options.known) known_digests_[identity_of(trial.candidate())] = trial.launch_digest();
  for (const v1::Candidate& hint : options.hints) known_digests_.erase(identity_of(hint));
}

TrialState* TrialRunner::add(const v1::Problem& owner, const v1::Candidate& candidate, TrialRole role) {
  TrialState*& trial = by_identity_[identity_of(candidate)];
  if (trial != nullptr) return nullptr;
  ++progress_.planned;
  trial = &trials_.emplace_back(TrialState{.role = role});
  trial->start(owner, bench.device(), candidate, compiler, abandoned_.get_token());
  return trial;
}

TrialState* TrialRunner::take_compiled(TrialList& waiting) {
  auto next = std::ranges::find_if(waiting, [](const TrialState* each) { return each->is_compiled(0ms); });
  if (next == waiting.end() && waiting.front()->is_compiled(5ms)) next = waiting.begin();
  if (next == waiting.end()) return nullptr;
  TrialState* taken = *next;
  waiting.erase(next);
  return taken;
}

TrialList TrialRunner::screen(std::span<const v1::Candidate> candidates) {
  TrialList trials;
  TrialList waiting;
  for (const v1::Candidate& candidate : candidates) {
    const bool is_library = kernels::is_library(candidate.family());
    if (TrialState* added = add(problem, candidate, is_library ? TrialRole::kLibrary : TrialRole::kOwn)) {
      const auto known = known_digests_.find(identity_of(candidate));
      const bool is_known =
          known != known_digests_.end() && known->second == added->record.launch_digest() && !is_library;
      if (!is_known) waiting.push_back(added);
      progress_.planned -= is_known ? 1 : 0;
    }
    TrialState* trial = by_identity_[identity_of(candidate)];
    if (std::ranges::count(trials, trial) == 0) trials.push_back(trial);
  }

  while (!waiting.empty() && !is_out_of_time()) {
    TrialState* next = take_compiled(waiting);
    // Libraries need no compile and so come first. With very slow launches they must leave time for the others.
    if (next == nullptr || (next->is_library() && progress_.best_us > kLongLaunchUs && elapsed() > budget_ / 4))
      continue;
    try_out(*next);
    if (next->is_library() && next->record.failure().kind() == v1::Failure::KIND_TIMEOUT) {
      progress_.planned -= static_cast<int>(std::erase_if(waiting, [&](const TrialState* other) {
        return other->is_library() && algorithm_of(*other) == algorithm_of(*next);
      }));
    }
  }
  return ranked(trials);
}

void TrialRunner::try_promising(std::span<const v1::Candidate> candidates) {
  for (const v1::Candidate& candidate : candidates) {
    TrialState& trial = *by_identity_.at(identity_of(candidate));
    if (trial.is_tried || known_digests_.contains(identity_of(candidate))) continue;
    if (candidate.predicted_us() >= best_own_us_.value_or(INFINITY)) continue;
    while (!must_end() && !trial.is_compiled(5ms)) continue;
    if (!must_end()) try_out(trial);
  }
}

void TrialRunner::try_out(TrialState& trial) {
  trial.is_tried = true;
  own_tried_ += trial.is_library() ? 0 : 1;
  ++progress_.tried;
  trial.collect_cubins();
  if (!trial.record.has_failure() && trial.attempt([&] { oracle_->check(trial); })) time_briefly(trial);
  progress_.latest = trial.timed_record();
  if (options.on_progress) options.on_progress(progress_);
  oracle_->after_trial(trial);
}

void TrialRunner::reinstate(TrialState& trial) {
  trial.record.clear_failure();
  if (trial.attempt([&] { bench.check(trial.compiled); })) time_briefly(trial);
}

void TrialRunner::time_briefly(TrialState& trial) {
  if (!sample(trial)) return;
  const double first = trial.samples.back();
  if (first < kLongLaunchUs && first < kWorthASecondLook * best_own_us_.value_or(first) && !sample(trial)) return;

  const double us = trial.latest_us = median_of(trial.samples);
  progress_.best_us = std::min(us, progress_.best_us.value_or(us));
  if (!trial.is_library()) best_own_us_ = std::min(us, best_own_us_.value_or(us));
}

bool TrialRunner::sample(TrialState& trial) {
  return trial.attempt([&] { trial.samples.push_back(bench.sample(trial.compiled)); });
}

void TrialRunner::measure_energy(TrialState& trial) {
  if (trial.has_passed()) trial.attempt([&] { trial.joules.push_back(bench.joules(trial.compiled)); });
}

TrialList TrialRunner::race(const TrialList& trials, size_t size, int rounds) {
  return trials.size() < 2 ? trials : interleave(first_of(trials, size), rounds, true);
}

/// Clocks drift as the GPU warms, so only samples from the same rounds are compared, and the order rotates.
TrialList TrialRunner::interleave(const TrialList& trials, int rounds, bool drops) {
  const auto deadline = std::max<std::chrono::duration<double>>(budget_ - closing_time() * (drops ? 0.75 : 0),
                                                                elapsed() + kLongestLateRace);
  std::map<const TrialState*, std::vector<double>> fresh;
  TrialList running = trials;
  for (int round = 0; round < rounds && running.size() > (drops ? 1 : 0); ++round) {
    for (TrialState* trial : running) {
      if (!sample(*trial)) continue;
      fresh[trial].push_back(trial->samples.back());
      trial->latest_us = median_of(fresh[trial]);
    }
    const TrialList order = ranked(running);
    std::erase_if(running, [&](const TrialState* each) {
      return !each->has_passed() ||
             (drops && round > 0 && std::ranges::min(fresh[each]) > kClearlySlower * order.front()->latest_us);
    });
    if (running.empty() || elapsed() > deadline || options.stop.stop_requested()) break;
    std::ranges::rotate(running, running.begin() + 1);
  }
  // One that was dropped early keeps a median of other rounds, which must not put it ahead of those that ran on.
  TrialList result = ranked(trials);
  std::ranges::stable_partition(result, [&](TrialState* each) { return std::ranges::count(running, each) > 0; });
  return result;
}

TrialList TrialRunner::lowest_energy(const TrialList& trials, size_t size) {
  TrialList measured;
  for (TrialState* trial : trials) {
    const bool is_late =
        options.stop.stop_requested() || (measured.size() >= kLeastEnergySamples && elapsed() > options.budget);
    if (!measured.empty() && (is_late || trial->latest_us > kHopelessForEnergy * trials.front()->latest_us)) break;
    measure_energy(*measured.emplace_back(trial));
  }
  return first_of(ranked_by_energy(measured), size);
}

TrialList TrialRunner::with_incumbents(TrialList trials) {
  for (const v1::Candidate& incumbent : options.incumbents) {
    const auto found = by_identity_.find(identity_of(incumbent));
    if (found != by_identity_.end() && found->second->has_passed() && std::ranges::count(trials, found->second) == 0)
      trials.push_back(found->second);
  }
  return trials;
}

TrialList TrialRunner::run_final(const TrialList& finalists) {
  TrialList order = finalists;
  for (int repeat = 0;; ++repeat) {
    order = time_afresh(order);
    conditions_ = bench.conditions();
    const bool is_disturbed = conditions_.shared() || conditions_.throttled();
    if (!is_disturbed || repeat == kFinalRepeats || order.empty() || options.stop.stop_requested()) break;
    std::this_thread::sleep_for(options.retry_delay * (1 << repeat));
  }
  if (options.objective == v1::OBJECTIVE_TIME) order = break_tie(order);
  favour_incumbents(order);
  return order;
}

TrialList TrialRunner::time_afresh(const TrialList& finalists) {
  for (TrialState* trial : finalists) {
    trial->samples.clear();
    trial->record.set_finalist(true);
  }
  TrialList order = interleave(finalists, kFinalRounds, false);
  if (options.objective != v1::OBJECTIVE_ENERGY) return order;
  for (TrialState* trial : order) trial->joules.clear();
  for (int round = 0; round < kFinalEnergyRounds && (round == 0 || !options.stop.stop_requested()); ++round) {
    for (TrialState* trial : order) measure_energy(*trial);
  }
  return ranked_by_energy(order);
}

/// Of two kernels that are as fast between others, the one that is faster after a launch of its own kind is the better.
TrialList TrialRunner::break_tie(TrialList order) {
  const auto first = std::ranges::find(order, TrialRole::kOwn, &TrialState::role);
  if (first == order.end() || first + 1 == order.end()) return order;
  const std::array<TrialState*, 2> pair = {first[0], first[1]};
  if (pair[1]->role != TrialRole::kOwn || pair[1]->latest_us > kTie * pair[0]->latest_us ||
      pair[0]->latest_us > kLongLaunchUs || options.stop.stop_requested()) {
    return order;
  }
  std::array<std::vector<double>, 2> chained;
  for (int n = 0; n < 2 * kChainedRounds; ++n) {
    std::optional<double> us;
    if (!pair.at(n % 2)->attempt([&] { us = bench.sample_chained(pair.at(n % 2)->compiled); })) return ranked(order);
    if (!us) return order;
    chained.at(n % 2).push_back(*us);
  }
  if (median_of(chained[1]) * kChainedGain < median_of(chained[0])) std::iter_swap(first, first + 1);
  return order;
}

/// An own kernel defends its place against own kernels, and a library's against the library's.
void TrialRunner::favour_incumbents(TrialList& order) {
  for (TrialState* incumbent : with_incumbents({})) {
    const auto holder = std::ranges::find(order, incumbent);
    const auto challenger = std::ranges::find(order, incumbent->role, &TrialState::role);
    if (holder != order.end() && !is_clear_gain(cost_of(**challenger), cost_of(*incumbent)))
      std::rotate(challenger, holder, holder + 1);
  }
}

v1::Timing TrialRunner::cost_of(const TrialState& trial) const {
  return timing_of(options.objective == v1::OBJECTIVE_ENERGY ? trial.joules : trial.samples);
}

bool TrialRunner::audit(TrialState& best) {
  if (!options.audits) return true;
  TrialList ranking = passed(best.role);
  ranking.insert(ranking.begin(), &best);
  for (TrialState* trial : ranking) {
    if (!trial->has_passed()) continue;
    if (trial->is_audited) break;
    const auto start = elapsed();
    AuditRequest request{.fair_time = kShareForAudit * (start - audit_time_), .judges = oracle_->judges_of(*trial)};
    request.longest_time = std::max(request.fair_time, options.longest_audit);
    trial->is_audited =
        trial->attempt([&] { trial->record.set_audited_launches(bench.audit(trial->compiled, request)); });
    audit_time_ += elapsed() - start;
    if (trial->is_audited || options.stop.stop_requested()) break;
  }
  return best.is_audited;
}

std::optional<v1::Candidate> TrialRunner::best_own_kernel(const v1::Problem& other,
                                                          std::chrono::duration<double> budget) {
  const SearchOptions brief{.budget = budget, .races_libraries = false, .audits = false, .stop = options.stop};
  const v1::Result result = search(other, brief, bench, compiler).result;
  return result.has_own() ? std::optional(result.own().candidate()) : std::nullopt;
}

TrialList TrialRunner::passed(TrialRole role) {
  TrialList trials;
  for (TrialState& trial : trials_) {
    if (trial.role == role) trials.push_back(&trial);
  }
  return ranked(trials);
}

bool TrialRunner::must_end() const {
  return options.stop.stop_requested() || (options.trials > 0 && own_tried_ >= options.trials);
}

bool TrialRunner::is_out_of_time() const {
  return must_end() || (best_own_us_ && elapsed() + closing_time() > budget_);
}

std::chrono::duration<double> TrialRunner::closing_time() const {
  return std::chrono::duration<double, std::micro>(kClosingLaunches * best_own_us_.value_or(0));
}

SearchOutcome TrialRunner::outcome(const TrialList& order) const {
  SearchOutcome outcome;
  for (const TrialState& trial : trials_) {
    if (trial.is_tried && trial.can_win()) outcome.trials.push_back(trial.timed_record());
  }
  v1::Result& result = outcome.result;
  for (const TrialState* trial : order) {
    v1::Trial& best = trial->role == TrialRole::kLibrary ? *result.mutable_library() : *result.mutable_own();
    if (!best.has_timing()) best = trial->timed_record();
  }
  if (order.size() > 1) result.set_tie(intervals_overlap(cost_of(*order[0]), cost_of(*order[1])));
  result.set_problem(problem.text());
  result.set_name(problem.name());
  result.set_device(bench.device().name());
  result.set_driver(bench.device().driver());
  result.set_compiler(compiler_for(problem));
  result.set_reference(oracle_->name());
  result.set_objective(options.objective);
  result.set_tried(static_cast<int>(outcome.trials.size()));
  result.set_failed(static_cast<int>(std::ranges::count_if(outcome.trials, &v1::Trial::has_failure)));
  result.set_flops(flops_of(problem));
  result.set_bytes(traffic_bytes_of(problem));
  *result.mutable_conditions() = conditions_;
  result.set_search_seconds(elapsed().count());
  result.set_audit_seconds(audit_time_.count());
  return outcome;
}

}  // namespace warptune::tuner
