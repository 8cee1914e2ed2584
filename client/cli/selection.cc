#include "client/cli/selection.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "client/cli/output.h"
#include "client/rpc/result.h"
#include "core/launch/vendor/copies.h"
#include "core/problem/objective.h"
#include "core/problem/problem.h"

namespace warptune::cli {
namespace {

/// Only a client can tell this, so the server does not call such a result stale.
bool raced_another_version(const v1::Result& result) {
  if (!result.has_library() || result.shipped() || is_replayed(result.device())) return false;
  const v1::Candidate& raced = result.library().candidate();
  const std::optional<v1::Library> own = launch::library_in_use(raced.family());
  return own && own->version() != raced.library_version();
}

Repeated<v1::Result> stale_results(const Options& options) {
  client::Connection connection(options.server, options.db);
  // Listing the devices also makes the server look at its GPUs, and so learn of a new driver.
  const v1::ListDevicesResponse devices = connection.list(v1::ListDevicesRequest());
  auto request = request_for<v1::ListResultsRequest>(options);
  for (const auto& entry : devices.devices()) {
    if (entry.is_default() && options.device.empty() && options.replay.empty())
      request.set_device(entry.device().name());
  }
  Repeated<v1::Result> results = connection.list_all(request).results();
  for (v1::Result& result : results) result.set_stale(result.stale() || raced_another_version(result));
  Selection(options).narrow(results);
  return results;
}

/// Returns nothing for a line that an earlier release stored, and that this one refuses.
std::optional<v1::Problem> problem_of(const v1::Result& result) {
  try {
    return parse_problem(result.problem());
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Returns why the server cannot measure a result again as it is, or an empty string if it can.
std::string why_passed_over(const v1::Result& result, const std::string& objective) {
  if (result.shipped()) return "they came with warptune; name their problems to tune them here";
  if (result.compiler() == "the client's") return "their clients compiled them; run those programs again";
  if (!problem_of(result)) return "their problems are no longer valid; remove them with `warptune db forget`";
  if (objective.empty() || result.objective() == client::objective_named(objective)) return "";
  return "they have another objective; leave --objective out";
}

}  // namespace

Selection::Selection(const Options& options)
    : filter_(options.operation, options.type, joined(options.sizes)),
      only_stale_(options.stale),
      only_current_(options.current) {}

void Selection::narrow(Repeated<v1::Result>& results) const {
  const auto is_unwanted = [&](const v1::Result& result) {
    const bool is_due = result.stale() || is_disturbed(result);
    if (is_due ? only_current_ : only_stale_) return true;
    if (filter_.allows_all()) return false;
    const std::optional<v1::Problem> problem = problem_of(result);
    return !problem || !filter_.allows(facts_of(*problem));
  };
  results.erase(std::remove_if(results.begin(), results.end(), is_unwanted), results.end());
}

std::vector<v1::Problem> stale_problems(const Options& options, std::vector<v1::Problem> named) {
  const v1::Objective objective = client::objective_named(options.objective);
  const Repeated<v1::Result> stale = stale_results(options);
  if (!named.empty()) {
    std::set<std::string> lines;
    for (const v1::Result& result : stale) lines.insert(result.problem());
    std::erase_if(named, [&](const v1::Problem& problem) {
      return !lines.contains(objective == v1::OBJECTIVE_ENERGY ? with_objective(problem.text(), objective)
                                                               : problem.text());
    });
    return named;
  }
  std::vector<v1::Problem> problems;
  std::map<std::string, int> passed_over;
  for (const v1::Result& result : stale) {
    if (const std::string reason = why_passed_over(result, options.objective); !reason.empty()) {
      ++passed_over[reason];
    } else {
      problems.push_back(parse_problem(result.problem()));
      problems.back().set_name(result.name());
    }
  }
  for (const auto& [reason, count] : passed_over) {
    print_remark(fmt::format("Passing over {}: {}.", counted(count, "stale result"), reason));
  }
  return problems;
}

}  // namespace warptune::cli
