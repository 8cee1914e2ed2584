#include "server/lookup/lookup.h"

#include <cstdlib>
#include <map>

#include "kernels/catalog/catalog.h"
#include "kernels/support/fail.h"

namespace warptune::server {
namespace {

constexpr size_t kShortlistLength = 64;
constexpr size_t kShortlistsKept = 1024;

bool client_has_library(const Question& question, const v1::Candidate& candidate) {
  if (question.capabilities == nullptr) return true;
  const auto& versions = question.capabilities->library_versions();
  const auto found = versions.find(candidate.family());
  return found != versions.end() && found->second == candidate.library_version();
}

/// Whether the launch that is served today is the one that `trial` checked.
bool is_checked_launch(const Question& question, const v1::LookupResponse& response, const v1::Trial& trial) {
  if (response.has_launch()) return kernels::digest_of(response.launch()) == trial.launch_digest();
  v1::Candidate candidate = trial.candidate();
  candidate.set_config(response.config());
  try {
    const kernels::Plan plan = kernels::make_plan(question.problem, question.device, candidate);
    return kernels::digest_of(plan.launch) == trial.launch_digest();
  } catch (const Error&) {
    return false;  // With no compiler there is no launch to compare, but the answer can still be read.
  }
}

}  // namespace

Lookup::Lookup(const Store& store, const Devices& devices, const Results& results, jit::Compiler& compiler,
               const jit::CubinCache& cubins)
    : store_(store), devices_(devices), results_(results), compiler_(compiler), cubins_(cubins) {}

v1::LookupResponse Lookup::answer(const Question& question) {
  const std::vector<v1::Result> results = results_.of(question.problem.text());
  for (const v1::Result& result : results) {
    if (result.device() != question.device.name()) continue;
    if (std::optional<v1::LookupResponse> response = exact(question, result)) return std::move(*response);
  }
  if (std::optional<v1::LookupResponse> response = nearest(question, results)) return std::move(*response);
  return by_default(question);
}

std::optional<v1::LookupResponse> Lookup::exact(const Question& question, const v1::Result& result) const {
  const v1::Trial* winner = &winner_of(result);
  for (const v1::Trial* trial : {winner, winner == &result.own() ? &result.library() : &result.own()}) {
    if (!trial->has_timing()) continue;
    if (trial == &result.library() && !(question.libraries && client_has_library(question, trial->candidate()))) {
      continue;
    }
    std::optional<v1::LookupResponse> response = from_trial(question, result, *trial);
    if (!response) continue;
    response->set_source(v1::LookupResponse::SOURCE_EXACT);
    response->set_time_us(trial->timing().median_us());
    response->set_checked(is_checked_launch(question, *response, *trial));
    return response;
  }
  return std::nullopt;
}

// Only own kernels are lent: a library's algorithm is valid for the device that offered it. Replays neither lend nor
// borrow, so that they never mix with real results.
std::optional<v1::LookupResponse> Lookup::nearest(const Question& question,
                                                  const std::vector<v1::Result>& results) const {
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
    std::optional<v1::LookupResponse> response = from_trial(question, *result, result->own());
    if (!response) continue;
    response->set_source(v1::LookupResponse::SOURCE_NEAREST);
    response->mutable_neighbour()->set_problem(result->problem());
    response->mutable_neighbour()->set_device(result->device());
    response->mutable_neighbour()->set_time_us(result->own().timing().median_us());
    return response;
  }
  return std::nullopt;
}

v1::LookupResponse Lookup::by_default(const Question& question) {
  const Shortlist candidates = shortlist(question);
  std::string first_obstacle;
  for (const v1::Candidate& candidate : *candidates) {
    v1::LookupResponse response;
    std::string obstacle = serve(question, candidate, response);
    if (obstacle.empty()) {
      response.set_source(v1::LookupResponse::SOURCE_DEFAULT);
      return response;
    }
    if (first_obstacle.empty()) first_obstacle = std::move(obstacle);
  }
  fail(Code::kFailedPrecondition, "none of the {} best-predicted kernels can be served on {}; the first: {}",
       candidates->size(), question.device.name(), first_obstacle);
}

std::optional<v1::LookupResponse> Lookup::from_trial(const Question& question, const v1::Result& result,
                                                     const v1::Trial& trial) const {
  v1::Candidate candidate = trial.candidate();
  v1::LookupResponse response;
  try {
    if (!kernels::is_library(candidate.family())) {
      candidate = kernels::complete(question.problem, question.device, candidate.family(), candidate.config());
    }
    if (!serve(question, candidate, response).empty()) return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    return std::nullopt;
  }
  response.set_stale(results_.is_stale(result, trial));
  response.set_shipped(result.shipped());
  return response;
}

std::string Lookup::serve(const Question& question, const v1::Candidate& candidate,
                          v1::LookupResponse& response) const {
  if (store_.failed_check(question.device.name(), candidate, kernels::revision_of(candidate))) {
    return "it failed a check on this device";
  }
  if (question.capabilities != nullptr) {
    kernels::Plan plan = kernels::make_plan(question.problem, question.device, candidate);
    if (plan.launch.level() > question.capabilities->launcher_level()) {
      return fmt::format("it needs launcher level {} and the client has level {}, so upgrade the client",
                         plan.launch.level(), question.capabilities->launcher_level());
    }
    if (std::string defect = compile(plan); !defect.empty()) return defect;
    *response.mutable_launch() = std::move(plan.launch);
  }
  response.set_problem(question.problem.text());
  response.set_device(question.device.name());
  response.set_family(candidate.family());
  response.set_config(candidate.config());
  if (candidate.has_predicted_us()) response.set_predicted_us(candidate.predicted_us());
  return "";
}

std::string Lookup::compile(const kernels::Plan& plan) const {
  std::vector<jit::PendingCubin> pending;
  for (const jit::Source& source : plan.sources) {
    const std::shared_ptr<const jit::Cubin> cached = cubins_.find(jit::key_of(source));
    if (!cached) pending.push_back(compiler_.request(source, jit::Urgency::kLookup, {}));
    if (cached && !cached->defect.empty()) return cached->defect;
  }
  for (const jit::PendingCubin& compiled : pending) {
    const jit::Cubin& cubin = *compiled.get();
    if (!cubin.defect.empty()) return cubin.defect;
    if (!cubins_.find(cubin.key)) cubins_.store(cubin);  // The compiler may remember one that was deleted since.
  }
  return "";
}

Lookup::Shortlist Lookup::shortlist(const Question& question) {
  const std::string key = question.problem.text() + '\n' + question.device.SerializeAsString();
  if (const std::lock_guard lock(shortlists_mutex_); shortlists_.contains(key)) return shortlists_.at(key);

  std::vector<v1::Candidate> all = kernels::candidates(question.problem, question.device);
  if (all.size() > kShortlistLength) all.resize(kShortlistLength);
  Shortlist best = std::make_shared<const std::vector<v1::Candidate>>(all.begin(), all.end());

  const std::lock_guard lock(shortlists_mutex_);
  if (shortlists_.try_emplace(key, best).second) shortlist_order_.push_back(key);
  if (shortlist_order_.size() > kShortlistsKept) {
    shortlists_.erase(shortlist_order_.front());
    shortlist_order_.pop_front();
  }
  return best;
}

}  // namespace warptune::server
