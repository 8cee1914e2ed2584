#include "server/lookup/lookup.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <thread>

#include "core/base/fail.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/fallbacks.h"
#include "kernels/family/space.h"
#include "server/lookup/stamp.h"
#include "server/results/custom_kernels.h"
#include "server/results/reference.h"

namespace warptune::server {
namespace {

constexpr size_t kShortlistLength = 64;
constexpr size_t kShortlistsKept = 1024;
constexpr size_t kSuggestionsKept = 8192;
constexpr size_t kFallbacksAtOnce = 3;

/// Whether the client wants this family and has it. A library's revision is its version.
bool client_accepts(bool libraries, const v1::Capabilities* capabilities, const std::string& family,
                    std::string_view revision) {
  if (!kernels::is_library(family)) return true;
  if (!libraries || capabilities == nullptr) return libraries;
  const auto& versions = capabilities->library_versions();
  const auto found = versions.find(family);
  return found != versions.end() && std::to_string(found->second) == revision;
}

/// Empty on a host that has no compiler, if the answer will only be read.
std::optional<kernels::Plan> plan_for(const LookupQuery& query, const v1::Candidate& candidate) {
  try {
    return kernels::make_plan(query.problem, query.device, candidate);
  } catch (const Error&) {
    if (query.wants_launch()) throw;
    return std::nullopt;
  }
}

v1::LookupResponse borrowed(v1::LookupResponse response, const v1::Result& lender) {
  response.set_source(v1::LookupResponse::SOURCE_NEAREST);
  response.mutable_neighbour()->set_problem(lender.problem());
  response.mutable_neighbour()->set_device(lender.device());
  response.mutable_neighbour()->set_time_us(lender.own().timing().median_us());
  return response;
}

}  // namespace

Lookup::Lookup(const Store& store, const Devices& devices, const Results& results, jit::Compiler& compiler,
               const jit::CubinCache& cubins, FirstChecks& first_checks)
    : store_(store),
      devices_(devices),
      results_(results),
      compiler_(compiler),
      first_checks_(first_checks),
      cubins_(cubins),
      semaphore_(std::max(std::thread::hardware_concurrency(), 1U)),
      neighbourhood_(store, devices, results),
      shortlists_(kShortlistsKept),
      suggestions_(kSuggestionsKept) {}

v1::LookupResponse Lookup::answer(const LookupQuery& query) {
  CompilesWhileWanted compiler(compiler_, query.wanted);
  if (query.problem.has_custom()) return custom(query, compiler);
  const std::vector<v1::Result> results = results_.of(query.problem.text());
  for (const v1::Result& result : results) {
    if (result.device() != query.device.name()) continue;
    if (std::optional<v1::LookupResponse> response = exact(query, result, compiler)) return std::move(*response);
  }
  FairSemaphore::Permit permit(semaphore_, query.wanted);
  permit.acquire();
  LookupQuery untuned = query;
  untuned.permit = &permit;
  if (query.launch_only_if_exact) untuned.capabilities = nullptr;
  if (std::optional<v1::LookupResponse> response = of_other_devices(untuned, results, compiler))
    return std::move(*response);
  if (std::optional<v1::LookupResponse> response = of_other_sizes(untuned, compiler)) return std::move(*response);
  return by_default(untuned, compiler);
}

std::vector<v1::LookupResponse> Lookup::answers_to_cache(const v1::Problem& problem, const v1::Device& device,
                                                         const v1::Result& result) const {
  std::vector<v1::LookupResponse> answers;
  for (const bool libraries : {true, false}) {
    std::optional<v1::LookupResponse> response =
        exact({.problem = problem, .device = device, .libraries = libraries, .for_cache = true}, result, compiler_);
    if (response) answers.push_back(std::move(*response));
    if (answers.empty() || !kernels::is_library(answers.back().family())) break;
  }
  return answers;
}

std::optional<v1::LookupResponse> Lookup::cached(const std::string& line, const v1::Device& device, bool libraries,
                                                 const v1::Capabilities* capabilities) const {
  CachedAnswers cached = store_.precomputed.answers(line, device.name(), stamp_for(device));
  const auto answer = std::ranges::find_if(cached.answers, [&](const v1::LookupResponse& each) {
    return client_accepts(libraries, capabilities, each.family(), each.revision());
  });
  if (answer == cached.answers.end()) return std::nullopt;
  if (capabilities != nullptr && answer->launch().level() > capabilities->launcher_level()) return std::nullopt;
  for (const v1::Step& step : answer->launch().steps()) {
    if (!step.has_kernel()) continue;
    const std::shared_ptr<const jit::Cubin> cubin = cubins_.find(step.kernel().cubin());
    if (cubin ? !cubin->defect.empty() : capabilities != nullptr) return std::nullopt;
  }
  if (capabilities == nullptr) answer->clear_launch();
  if (results_.is_stale_driver(device.name(), cached.driver)) answer->set_stale(true);
  return std::move(*answer);
}

std::optional<v1::LookupResponse> Lookup::exact(const LookupQuery& query, const v1::Result& result,
                                                jit::Compiler& compiler) const {
  const v1::Trial* winner = &winner_of(result);
  for (const v1::Trial* trial : {winner, &loser_of(result)}) {
    const v1::Candidate& candidate = trial->candidate();
    if (!trial->has_timing() ||
        !client_accepts(query.libraries, query.capabilities, candidate.family(), kernels::revision_of(candidate))) {
      continue;
    }
    std::optional<v1::LookupResponse> response = from_trial(query, result, *trial, compiler);
    if (!response) continue;
    response->set_source(v1::LookupResponse::SOURCE_EXACT);
    response->set_time_us(trial->timing().median_us());
    if (trial != winner && trial == &result.own()) response->set_library_time_us(winner->timing().median_us());
    return response;
  }
  return std::nullopt;
}

// Only own kernels are lent: a library's algorithm is valid for the device that offered it. Replays neither lend nor
// borrow, so that they never mix with real results.
std::optional<v1::LookupResponse> Lookup::of_other_devices(const LookupQuery& query,
                                                           const std::vector<v1::Result>& results,
                                                           jit::Compiler& compiler) const {
  if (is_replayed(query.device.name())) return std::nullopt;
  std::multimap<int, const v1::Result*> by_sm_difference;
  for (const v1::Result& result : results) {
    if (!result.has_own() || result.device() == query.device.name() || is_replayed(result.device())) continue;
    const std::optional<v1::Device> lender = devices_.describe(result.device());
    if (!lender || lender->architecture() != query.device.architecture()) continue;
    by_sm_difference.emplace(std::abs(lender->sm_count() - query.device.sm_count()), &result);
  }
  for (const auto& [difference, result] : by_sm_difference) {
    const v1::Candidate& lent = result->own().candidate();
    if (store_.checks.has_failed(result->device(), lent, CheckStore::kAnyRevision)) continue;
    std::optional<v1::LookupResponse> response = from_trial(query, *result, result->own(), compiler);
    if (!response) continue;
    return borrowed(std::move(*response), *result);
  }
  return std::nullopt;
}

std::optional<v1::LookupResponse> Lookup::of_other_sizes(const LookupQuery& query, jit::Compiler& compiler) {
  if (is_empty(query.problem)) return std::nullopt;
  query.permit->acquire();
  std::vector<Neighbour> neighbours = neighbourhood_.around(query.problem, query.device);
  std::erase_if(neighbours, [this](const Neighbour& each) { return has_failed_since(each); });
  if (neighbours.empty()) return std::nullopt;
  std::string key = query.problem.text() + '\n' + query.device.SerializeAsString();
  for (const Neighbour& each : neighbours) key.append(" ").append(std::to_string(each.result_id)).append(each.device);
  const auto suggestions = suggestions_.get(key, [&] {
    return suggest_kernels(query.problem, query.device, neighbours,
                           [&] { return shortlist(query, Order::kFastest)->front().predicted_us(); });
  });
  for (const Suggestion& suggestion : *suggestions) {
    const Neighbour& lender = neighbours[suggestion.neighbour];
    if (lender.device != query.device.name() &&
        store_.checks.has_failed(lender.device, suggestion.candidate, CheckStore::kAnyRevision))
      continue;
    try {
      Attempt attempt = begin(query, suggestion.candidate, compiler);
      std::optional<v1::LookupResponse> response = finish(query, attempt);
      if (!response) continue;
      response->set_source(v1::LookupResponse::SOURCE_NEAREST);
      response->set_stale(lender.summary.is_chained);
      response->set_shipped(lender.result_id == 0);
      response->set_imported(store_.searches.is_imported(lender.result_id));
      response->mutable_neighbour()->set_problem(lender.problem);
      response->mutable_neighbour()->set_device(lender.device);
      response->mutable_neighbour()->set_time_us(lender.summary.best_us);
      return response;
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument) throw;
    }
  }
  return std::nullopt;
}

v1::LookupResponse Lookup::custom(const LookupQuery& query, jit::Compiler& compiler) const {
  const v1::Custom& custom = query.problem.custom();
  if (custom.definition().call().is_host_code() && query.capabilities != nullptr && !query.capabilities->plugins()) {
    fail(Code::kFailedPrecondition,
         "{} has host code, which would run in your process; allow plugins in the client's options", custom.kernel());
  }
  const auto is_of_another = [&](const v1::Result& result) { return result.own().revision() != custom.revision(); };
  std::vector<v1::Result> results = store_.searches.history(query.problem.text(), query.device.name());
  std::erase_if(results, is_of_another);
  if (!results.empty()) {
    const v1::Trial& winner = results.front().own();
    if (const std::optional<std::string> reason = store_.checks.later_failure(results.front(), winner)) {
      fail(Code::kNotFound, "the winner of {} on {}, {}, has since failed: {}; mend it, and run `warptune tune` again",
           query.problem.text(), query.device.name(), winner.candidate().config(), *reason);
    }
    if (std::optional<v1::LookupResponse> response = exact(query, results.front(), compiler))
      return std::move(*response);
  }
  std::string remark;
  if (custom.definition().compiler() != v1::Kernel::COMPILER_TRITON) {
    results = store_.searches.of_kernel(custom.kernel(), query.device.name());
    std::erase_if(results, is_of_another);
    for (const v1::Result& result : by_closeness(query.problem, std::move(results))) {
      if (auto response = from_trial(query, result, result.own(), compiler))
        return borrowed(std::move(*response), result);
      if (const auto reason = remark.empty() ? store_.checks.later_failure(result, result.own()) : std::nullopt)
        remark = fmt::format(", and the winner of {} has since failed: {}", result.problem(), *reason);
    }
  }
  fail(Code::kNotFound, "revision {} of {} has no result for these sizes on {}{}; run `warptune tune` on its spec",
       custom.revision(), custom.kernel(), query.device.name(), remark);
}

// The order does not depend on which compile ends first, so a reader and every client come to the same answer.
v1::LookupResponse Lookup::by_default(const LookupQuery& query, jit::Compiler& compiler) {
  std::string first_obstacle;
  size_t tried = 0;
  const auto try_default = [&](Attempt& attempt) {
    ++tried;
    std::optional<v1::LookupResponse> response = finish(query, attempt);
    if (response) response->set_source(v1::LookupResponse::SOURCE_DEFAULT);
    if (first_obstacle.empty()) first_obstacle = attempt.obstacle;
    return response;
  };

  for (const Shortlist fastest = shortlist(query, Order::kFastest); const v1::Candidate& candidate : *fastest) {
    Attempt attempt = begin(query, candidate, compiler);
    if (std::optional<v1::LookupResponse> response = try_default(attempt)) return std::move(*response);
    if (attempt.has_defect) break;
  }

  const Shortlist lighter = shortlist(query, Order::kLighter);
  std::deque<Attempt> started;
  for (auto next = lighter->begin(); next != lighter->end() || !started.empty(); started.pop_front()) {
    // Further compiles start only while the first candidate is compiling, since a cached one needs no wait.
    while (next != lighter->end() &&
           (started.empty() || (!started.front().pending.empty() && started.size() < kFallbacksAtOnce))) {
      started.push_back(begin(query, *next++, compiler));
    }
    if (std::optional<v1::LookupResponse> response = try_default(started.front())) return std::move(*response);
  }
  fail(Code::kFailedPrecondition, "none of the {} kernels that were tried can be served on {}; the first: {}", tried,
       query.device.name(), first_obstacle);
}

std::optional<v1::LookupResponse> Lookup::from_trial(const LookupQuery& query, const v1::Result& result,
                                                     const v1::Trial& trial, jit::Compiler& compiler) const {
  try {
    v1::Candidate candidate = trial.candidate();
    if (!kernels::is_library(candidate.family())) {
      candidate = kernels::complete(query.problem, query.device, candidate.family(), candidate.config());
    }
    const bool is_own = result.device() == query.device.name() && result.problem() == query.problem.text();
    Attempt attempt = begin(query, std::move(candidate), compiler, &result, is_own ? &trial : nullptr);
    std::optional<v1::LookupResponse> response = finish(query, attempt);
    if (!response) return std::nullopt;
    response->set_checked(attempt.has_passed && is_checked_by_reference(result));
    response->set_stale(is_stale_code(result, trial, kernels::revision_of(query.problem, trial.candidate())) ||
                        (!query.for_cache && results_.is_stale_driver(result.device(), result.driver())));
    response->set_shipped(result.shipped());
    response->set_imported(!result.imported_by().empty());
    return response;
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    return std::nullopt;
  }
}

Lookup::Attempt Lookup::begin(const LookupQuery& query, v1::Candidate candidate, jit::Compiler& compiler,
                              const v1::Result* result, const v1::Trial* trial) const {
  if (query.permit != nullptr) query.permit->acquire();
  Attempt attempt{.candidate = std::move(candidate)};
  std::optional<kernels::Plan> plan = plan_for(query, attempt.candidate);
  if (plan) attempt.digest = kernels::digest_of(plan->launch);
  attempt.has_passed = plan && trial != nullptr && attempt.digest == trial->launch_digest();
  if (query.permit != nullptr) {
    attempt.take(first_checks_.status_of({query.problem, query.device, attempt.candidate}));
    if (!attempt.obstacle.empty()) return attempt;
  }
  if (is_banned(query, attempt.candidate, attempt.has_passed && trial != nullptr ? result : nullptr)) {
    attempt.obstacle = "it failed a check on this device";
    return attempt;
  }
  if (!plan) return attempt;
  if (query.for_cache) {
    attempt.launch = std::move(plan->launch);
    return attempt;
  }
  if (query.capabilities != nullptr && plan->launch.level() > query.capabilities->launcher_level()) {
    attempt.obstacle = fmt::format("it needs launcher level {} and the client has level {}, so upgrade the client",
                                   plan->launch.level(), query.capabilities->launcher_level());
    return attempt;
  }
  std::vector<const jit::Source*> missing;
  for (size_t n = 0; n < plan->sources.size(); ++n) {
    const std::shared_ptr<const jit::Cubin> cached = cubins_.find(plan->key_of(n));
    if (!cached) missing.push_back(&plan->sources[n]);
    if (cached) kernels::name_entries(*cached, plan->launch);
    if (cached && !cached->defect.empty()) {
      attempt.obstacle = cached->defect;
      attempt.has_defect = true;
      return attempt;
    }
  }
  if (query.capabilities == nullptr) return attempt;
  const jit::Urgency urgency = query.permit == nullptr ? jit::Urgency::kExactLookup : jit::Urgency::kLookup;
  for (const jit::Source* source : missing) attempt.pending.push_back(compiler.request(*source, urgency, {}));
  attempt.launch = std::move(plan->launch);
  return attempt;
}

std::optional<v1::LookupResponse> Lookup::finish(const LookupQuery& query, Attempt& attempt) const {
  if (!attempt.obstacle.empty()) return std::nullopt;
  if (query.permit != nullptr && !attempt.pending.empty()) query.permit->release();
  for (const jit::PendingCubin& compiled : attempt.pending) {
    const jit::Cubin& cubin = *compiled.get();
    if (!cubin.defect.empty()) {
      attempt.obstacle = cubin.defect;
      attempt.has_defect = true;
      return std::nullopt;
    }
    kernels::name_entries(cubin, attempt.launch);
    cubins_.keep(cubin);
  }
  // An answer that is only read has no launch, and that of an empty problem has no steps.
  if (query.permit != nullptr && !attempt.launch.steps().empty()) {
    const FirstChecks::Untuned untuned{query.problem, query.device, attempt.candidate};
    const bool may_be_due = first_checks_.may_be_due(untuned);
    if (may_be_due) query.permit->release();
    // Even if none is due now, another lookup may have had this one checked while it was compiling.
    attempt.take(may_be_due ? first_checks_.run_or_join(untuned, query.wanted) : first_checks_.status_of(untuned));
    if (!attempt.obstacle.empty()) return std::nullopt;
  }
  v1::LookupResponse response;
  response.set_problem(query.problem.text());
  response.set_device(query.device.name());
  response.set_family(attempt.candidate.family());
  response.set_config(attempt.candidate.config());
  if (attempt.candidate.has_predicted_us()) response.set_predicted_us(attempt.candidate.predicted_us());
  response.set_checked(attempt.has_passed);
  if (query.wants_launch()) *response.mutable_launch() = std::move(attempt.launch);
  response.set_revision(kernels::revision_of(query.problem, attempt.candidate));
  return response;
}

// A failure on another problem casts doubt only on an own kernel that has not passed on this one. A library's
// configuration is other code for each problem.
//
// An own family gets a new revision with any edit of its text, which need not mend a fault. So its failures count
// whatever their revision, until the kernel passes on the problem again.
bool Lookup::is_banned(const LookupQuery& query, const v1::Candidate& candidate, const v1::Result* passed_in) const {
  const std::string& device = query.device.name();
  const bool is_own = !query.problem.has_custom() && !kernels::is_library(candidate.family());
  const std::string revision =
      is_own ? std::string(CheckStore::kAnyRevision) : kernels::revision_of(query.problem, candidate);
  if (!store_.checks.has_failed(device, candidate, revision)) return false;
  if (passed_in == nullptr && !kernels::is_library(candidate.family())) return true;
  return store_.checks.last_failure(query.problem.text(), device, candidate, revision) >
         (passed_in == nullptr ? 0 : passed_in->id());
}

// A neighbour's kernel is reconfigured for each size, so a ban on the configuration that failed would not stop it.
bool Lookup::has_failed_since(const Neighbour& neighbour) const {
  const TimedKernel& winner = neighbour.summary.kernels.front();
  return std::ranges::any_of(
      store_.checks.configs_failed_since(neighbour.result_id, neighbour.problem, neighbour.device, winner.family),
      [&](const std::string& config) {
        const kernels::Values failed = kernels::parse_config(config);
        return std::ranges::all_of(kernels::parse_config(winner.compiled), [&](const auto& setting) {
          return failed.contains(setting.first) && failed.at(setting.first) == setting.second;
        });
      });
}

Lookup::Shortlist Lookup::shortlist(const LookupQuery& query, Order order) {
  const std::string key =
      fmt::format("{} {}\n{}", static_cast<int>(order), query.problem.text(), query.device.SerializeAsString());
  return shortlists_.get(key, [&] {
    query.permit->acquire();
    const std::vector<v1::Candidate> all =
        (order == Order::kFastest ? kernels::candidates : kernels::lighter_candidates)(query.problem, query.device);
    return std::vector(all.begin(), all.begin() + static_cast<ptrdiff_t>(std::min(all.size(), kShortlistLength)));
  });
}

}  // namespace warptune::server
