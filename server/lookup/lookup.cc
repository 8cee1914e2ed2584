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
#include "server/results/custom_kernels.h"

namespace warptune::server {
namespace {

constexpr size_t kShortlistLength = 64;
constexpr size_t kShortlistsKept = 1024;
constexpr size_t kSuggestionsKept = 8192;
constexpr size_t kFallbacksAtOnce = 3;

bool client_has_library(const v1::Capabilities* capabilities, const v1::Candidate& candidate) {
  if (capabilities == nullptr) return true;
  const auto& versions = capabilities->library_versions();
  const auto found = versions.find(candidate.family());
  return found != versions.end() && found->second == candidate.library_version();
}

/// Empty on a host that has no compiler, if the answer will only be read.
std::optional<kernels::Plan> plan_for(const Question& question, const v1::Candidate& candidate) {
  try {
    return kernels::make_plan(question.problem, question.device, candidate);
  } catch (const Error&) {
    if (question.capabilities != nullptr) throw;
    return std::nullopt;
  }
}

v1::LookupResponse naming(const v1::Candidate& candidate, const std::string& line, const v1::Device& device) {
  v1::LookupResponse response;
  response.set_problem(line);
  response.set_device(device.name());
  response.set_family(candidate.family());
  response.set_config(candidate.config());
  if (candidate.has_predicted_us()) response.set_predicted_us(candidate.predicted_us());
  return response;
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
      turns_(std::max(std::thread::hardware_concurrency(), 1U)),
      neighbourhood_(store, devices, results),
      shortlists_(kShortlistsKept),
      suggestions_(kSuggestionsKept) {}

v1::LookupResponse Lookup::answer(const Question& question) {
  CompilesWhileWanted compiler(compiler_, question.wanted);
  if (question.problem.has_custom()) return custom(question, compiler);
  const std::vector<v1::Result> results = results_.of(question.problem.text());
  for (const v1::Result& result : results) {
    if (result.device() != question.device.name()) continue;
    if (std::optional<v1::LookupResponse> response = exact(question, result, compiler)) return std::move(*response);
  }
  Turns::Place place(turns_, question.wanted);
  place.take();
  Question guess = question;
  guess.place = &place;
  if (question.launch_only_if_exact) guess.capabilities = nullptr;
  if (std::optional<v1::LookupResponse> response = nearest(guess, results, compiler)) return std::move(*response);
  if (std::optional<v1::LookupResponse> response = of_other_sizes(guess, compiler)) return std::move(*response);
  return by_default(guess, compiler);
}

std::optional<v1::LookupResponse> Lookup::ready(const std::string& line, const v1::Device& device, bool libraries,
                                                const v1::Capabilities* capabilities) const {
  std::optional<ReadyAnswer> answer = store_.ready_answer(line, device, 0, capabilities != nullptr);
  std::optional<double> library_us;
  if (answer && kernels::is_library(answer->candidate.family()) &&
      !(libraries && client_has_library(capabilities, answer->candidate))) {
    library_us = answer->time_us;
    answer = store_.ready_answer(line, device, 1, capabilities != nullptr);
  }
  if (!answer || (capabilities != nullptr && answer->launch.level() > capabilities->launcher_level()))
    return std::nullopt;
  for (const std::string& key : answer->cubins) {
    const std::shared_ptr<const jit::Cubin> cached = cubins_.find(key);
    if (cached ? !cached->defect.empty() : capabilities != nullptr) return std::nullopt;
  }
  v1::LookupResponse response = naming(answer->candidate, line, device);
  response.set_source(v1::LookupResponse::SOURCE_EXACT);
  response.set_revision(kernels::revision_of(answer->candidate));
  response.set_time_us(answer->time_us);
  if (library_us) response.set_library_time_us(*library_us);
  response.set_checked(answer->checked);
  response.set_imported(answer->imported);
  response.set_stale(results_.is_stale(
      {device.name(), answer->driver, answer->compiler, answer->candidate.family(), answer->measured_revision},
      response.revision()));
  if (capabilities != nullptr) *response.mutable_launch() = std::move(answer->launch);
  return response;
}

std::optional<v1::LookupResponse> Lookup::exact(const Question& question, const v1::Result& result,
                                                jit::Compiler& compiler) const {
  const v1::Trial* winner = &winner_of(result);
  for (const v1::Trial* trial : {winner, winner == &result.own() ? &result.library() : &result.own()}) {
    if (!trial->has_timing()) continue;
    if (trial == &result.library() &&
        !(question.libraries && client_has_library(question.capabilities, trial->candidate()))) {
      continue;
    }
    std::optional<v1::LookupResponse> response = from_trial(question, result, *trial, compiler);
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
std::optional<v1::LookupResponse> Lookup::nearest(const Question& question, const std::vector<v1::Result>& results,
                                                  jit::Compiler& compiler) const {
  if (is_replayed(question.device.name())) return std::nullopt;
  std::multimap<int, const v1::Result*> by_sm_difference;
  for (const v1::Result& result : results) {
    if (!result.has_own() || result.device() == question.device.name() || is_replayed(result.device())) continue;
    const std::optional<v1::Device> lender = devices_.describe(result.device());
    if (!lender || lender->architecture() != question.device.architecture()) continue;
    by_sm_difference.emplace(std::abs(lender->sm_count() - question.device.sm_count()), &result);
  }
  for (const auto& [difference, result] : by_sm_difference) {
    const v1::Candidate& lent = result->own().candidate();
    if (store_.failed_check(result->device(), lent, kernels::revision_of(lent))) continue;
    std::optional<v1::LookupResponse> response = from_trial(question, *result, result->own(), compiler);
    if (!response) continue;
    return borrowed(std::move(*response), *result);
  }
  return std::nullopt;
}

std::optional<v1::LookupResponse> Lookup::of_other_sizes(const Question& question, jit::Compiler& compiler) {
  if (is_empty(question.problem)) return std::nullopt;
  question.place->take();
  std::vector<Neighbour> neighbours = neighbourhood_.around(question.problem, question.device);
  std::erase_if(neighbours, [this](const Neighbour& each) { return is_discredited(each); });
  if (neighbours.empty()) return std::nullopt;
  std::string key = question.problem.text() + '\n' + question.device.name();
  for (const Neighbour& each : neighbours) key.append(" ").append(std::to_string(each.result_id)).append(each.device);
  const auto suggestions = suggestions_.get(key, [&] {
    return suggest_kernels(question.problem, question.device, neighbours,
                           [&] { return shortlist(question, Ranking::kFastest)->front().predicted_us(); });
  });
  for (const Suggestion& suggestion : *suggestions) {
    const Neighbour& lender = neighbours[suggestion.neighbour];
    if (lender.device != question.device.name() &&
        store_.failed_check(lender.device, suggestion.candidate, kernels::revision_of(suggestion.candidate)))
      continue;
    try {
      Attempt attempt = begin(question, suggestion.candidate, compiler);
      std::optional<v1::LookupResponse> response = finish(question, attempt);
      if (!response) continue;
      response->set_source(v1::LookupResponse::SOURCE_NEAREST);
      response->set_shipped(lender.result_id == 0);
      response->set_imported(store_.is_imported(lender.result_id));
      response->mutable_neighbour()->set_problem(lender.problem);
      response->mutable_neighbour()->set_device(lender.device);
      response->mutable_neighbour()->set_time_us(lender.lesson.best_us);
      return response;
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument) throw;
    }
  }
  return std::nullopt;
}

v1::LookupResponse Lookup::custom(const Question& question, jit::Compiler& compiler) const {
  const v1::Custom& custom = question.problem.custom();
  if (custom.definition().call().is_host_code() && question.capabilities != nullptr &&
      !question.capabilities->plugins()) {
    fail(Code::kFailedPrecondition,
         "{} has host code, which would run in your process; allow plugins in the client's options", custom.kernel());
  }
  const auto is_of_another = [&](const v1::Result& result) { return result.own().revision() != custom.revision(); };
  std::vector<v1::Result> results = store_.history(question.problem.text(), question.device.name());
  std::erase_if(results, is_of_another);
  if (!results.empty()) {
    const v1::Trial& winner = results.front().own();
    if (const std::optional<std::string> reason = store_.later_failure(results.front(), winner)) {
      fail(Code::kNotFound, "the winner of {} on {}, {}, has since failed: {}; mend it, and run `warptune tune` again",
           question.problem.text(), question.device.name(), winner.candidate().config(), *reason);
    }
    if (std::optional<v1::LookupResponse> response = exact(question, results.front(), compiler))
      return std::move(*response);
  }
  std::string remark;
  if (custom.definition().compiler() != v1::Kernel::COMPILER_TRITON) {
    results = store_.results_of_kernel(custom.kernel(), question.device.name());
    std::erase_if(results, is_of_another);
    for (const v1::Result& result : by_closeness(question.problem, std::move(results))) {
      if (auto response = from_trial(question, result, result.own(), compiler))
        return borrowed(std::move(*response), result);
      if (const auto reason = remark.empty() ? store_.later_failure(result, result.own()) : std::nullopt)
        remark = fmt::format(", and the winner of {} has since failed: {}", result.problem(), *reason);
    }
  }
  fail(Code::kNotFound, "revision {} of {} has no result for these sizes on {}{}; run `warptune tune` on its spec",
       custom.revision(), custom.kernel(), question.device.name(), remark);
}

// The order does not depend on which compile ends first, so a reader and every client come to the same answer.
v1::LookupResponse Lookup::by_default(const Question& question, jit::Compiler& compiler) {
  std::string first_obstacle;
  size_t tried = 0;
  const auto settle = [&](Attempt& attempt) {
    ++tried;
    std::optional<v1::LookupResponse> response = finish(question, attempt);
    if (response) response->set_source(v1::LookupResponse::SOURCE_DEFAULT);
    if (first_obstacle.empty()) first_obstacle = attempt.obstacle;
    return response;
  };

  for (const Shortlist fastest = shortlist(question, Ranking::kFastest); const v1::Candidate& candidate : *fastest) {
    Attempt attempt = begin(question, candidate, compiler);
    if (std::optional<v1::LookupResponse> response = settle(attempt)) return std::move(*response);
    if (attempt.has_defect) break;
  }

  const Shortlist lighter = shortlist(question, Ranking::kLighter);
  std::deque<Attempt> started;
  for (auto next = lighter->begin(); next != lighter->end() || !started.empty(); started.pop_front()) {
    // More are started only behind one that has yet to compile: one that is in the cache decides by itself.
    while (next != lighter->end() &&
           (started.empty() || (!started.front().pending.empty() && started.size() < kFallbacksAtOnce))) {
      started.push_back(begin(question, *next++, compiler));
    }
    if (std::optional<v1::LookupResponse> response = settle(started.front())) return std::move(*response);
  }
  fail(Code::kFailedPrecondition, "none of the {} kernels that were tried can be served on {}; the first: {}", tried,
       question.device.name(), first_obstacle);
}

std::optional<v1::LookupResponse> Lookup::from_trial(const Question& question, const v1::Result& result,
                                                     const v1::Trial& trial, jit::Compiler& compiler) const {
  try {
    v1::Candidate candidate = trial.candidate();
    if (!kernels::is_library(candidate.family())) {
      candidate = kernels::complete(question.problem, question.device, candidate.family(), candidate.config());
    }
    const bool is_own = result.device() == question.device.name() && result.problem() == question.problem.text();
    Attempt attempt = begin(question, std::move(candidate), compiler, &result, is_own ? &trial : nullptr);
    std::optional<v1::LookupResponse> response = finish(question, attempt);
    if (!response) return std::nullopt;
    response->set_checked(attempt.has_passed && is_checked_by_reference(result));
    response->set_stale(results_.is_stale(result, trial, kernels::revision_of(question.problem, trial.candidate())));
    response->set_shipped(result.shipped());
    response->set_imported(!result.imported_by().empty());
    return response;
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    return std::nullopt;
  }
}

Lookup::Attempt Lookup::begin(const Question& question, v1::Candidate candidate, jit::Compiler& compiler,
                              const v1::Result* result, const v1::Trial* trial) const {
  if (question.place != nullptr) question.place->take();
  Attempt attempt{.candidate = std::move(candidate)};
  std::optional<kernels::Plan> plan = plan_for(question, attempt.candidate);
  if (plan) attempt.digest = kernels::digest_of(plan->launch);
  attempt.has_passed = plan && trial != nullptr && attempt.digest == trial->launch_digest();
  if (question.place != nullptr) {
    attempt.take(first_checks_.recall({question.problem, question.device, attempt.candidate}));
    if (!attempt.obstacle.empty()) return attempt;
  }
  if (is_banned(question, attempt.candidate, attempt.has_passed && trial != nullptr ? result : nullptr)) {
    attempt.obstacle = "it failed a check on this device";
    return attempt;
  }
  if (!plan) return attempt;
  if (question.capabilities != nullptr && plan->launch.level() > question.capabilities->launcher_level()) {
    attempt.obstacle = fmt::format("it needs launcher level {} and the client has level {}, so upgrade the client",
                                   plan->launch.level(), question.capabilities->launcher_level());
    return attempt;
  }
  std::vector<const jit::Source*> missing;
  for (const jit::Source& source : plan->sources) {
    const std::shared_ptr<const jit::Cubin> cached = cubins_.find(jit::key_of(source));
    if (!cached) missing.push_back(&source);
    if (cached) kernels::name_entries(*cached, plan->launch);
    if (cached && !cached->defect.empty()) {
      attempt.obstacle = cached->defect;
      attempt.has_defect = true;
      return attempt;
    }
  }
  if (question.capabilities == nullptr) return attempt;
  const jit::Urgency urgency = question.place == nullptr ? jit::Urgency::kExactLookup : jit::Urgency::kLookup;
  for (const jit::Source* source : missing) attempt.pending.push_back(compiler.request(*source, urgency, {}));
  attempt.launch = std::move(plan->launch);
  return attempt;
}

std::optional<v1::LookupResponse> Lookup::finish(const Question& question, Attempt& attempt) const {
  if (!attempt.obstacle.empty()) return std::nullopt;
  if (question.place != nullptr && !attempt.pending.empty()) question.place->give_back();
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
  if (question.place != nullptr && !attempt.launch.steps().empty()) {
    const FirstChecks::Guess guess{question.problem, question.device, attempt.candidate};
    const bool may_be_due = first_checks_.may_be_due(guess);
    if (may_be_due) question.place->give_back();
    // Even if none is due now, another lookup may have had this one checked while it was compiling.
    attempt.take(may_be_due ? first_checks_.settle(guess, question.wanted) : first_checks_.recall(guess));
    if (!attempt.obstacle.empty()) return std::nullopt;
  }
  v1::LookupResponse response = naming(attempt.candidate, question.problem.text(), question.device);
  response.set_checked(attempt.has_passed);
  if (question.capabilities != nullptr) *response.mutable_launch() = std::move(attempt.launch);
  response.set_revision(kernels::revision_of(question.problem, attempt.candidate));
  return response;
}

// A failure on another problem casts doubt only on an own kernel that has not passed on this one. A library's
// configuration is other code for each problem.
bool Lookup::is_banned(const Question& question, const v1::Candidate& candidate, const v1::Result* passed_in) const {
  const std::string& device = question.device.name();
  const std::string revision = kernels::revision_of(question.problem, candidate);
  if (!store_.failed_check(device, candidate, revision)) return false;
  if (passed_in == nullptr && !kernels::is_library(candidate.family())) return true;
  return store_.last_failed_check(question.problem.text(), device, candidate, revision) >
         (passed_in == nullptr ? 0 : passed_in->id());
}

// A lead is fitted to each size, so the ban on the very configuration that failed would not hold it back.
bool Lookup::is_discredited(const Neighbour& neighbour) const {
  const Lead& winner = neighbour.lesson.leads.front();
  return std::ranges::any_of(
      store_.configs_failed_since(neighbour.result_id, neighbour.problem, neighbour.device, winner.family),
      [&](const std::string& config) {
        const kernels::Values failed = kernels::parse_config(config);
        return std::ranges::all_of(kernels::parse_config(winner.compiled), [&](const auto& setting) {
          return failed.contains(setting.first) && failed.at(setting.first) == setting.second;
        });
      });
}

Lookup::Shortlist Lookup::shortlist(const Question& question, Ranking ranking) {
  const std::string key =
      fmt::format("{} {}\n{}", static_cast<int>(ranking), question.problem.text(), question.device.SerializeAsString());
  return shortlists_.get(key, [&] {
    question.place->take();
    const std::vector<v1::Candidate> all =
        (ranking == Ranking::kFastest ? kernels::candidates : kernels::lighter_candidates)(question.problem,
                                                                                           question.device);
    return std::vector(all.begin(), all.begin() + static_cast<ptrdiff_t>(std::min(all.size(), kShortlistLength)));
  });
}

}  // namespace warptune::server
