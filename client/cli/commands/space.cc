#include "client/cli/commands.h"
#include "client/cli/config_table.h"
#include "client/cli/database_choice.h"
#include "client/cli/input.h"
#include "client/cli/report.h"
#include "client/rpc/json.h"
#include "core/base/fail.h"

namespace warptune::cli {

ExitStatus run_space(const Options& options) {
  constexpr int kCandidatesForPeople = 20;
  constexpr int kMostPages = 100;
  const int limit = options.limit.value_or(options.json ? 0 : kCandidatesForPeople);
  if (limit < 0) fail(Code::kInvalidArgument, "--limit {} is negative; give a count, or 0 for all", limit);
  auto request = request_for<v1::ListCandidatesRequest>(options);
  *request.mutable_problem() = read_one_problem(options);
  request.set_page_size(limit);

  remark_on_missing_database(options);
  client::Connection connection(options.server, options.db);
  v1::ListCandidatesResponse space = with_size_as_input([&] { return connection.list(request); });
  if (limit == 0 && space.total_is_bound())
    fail(Code::kInvalidArgument, "the space has up to {} points, too many to list; give --limit", space.total());
  // A custom kernel's page may be short, or empty, where its constraints allow little.
  for (int pages = 1;
       !space.next_page_token().empty() && (limit == 0 || (space.candidates_size() < limit && pages < kMostPages));
       ++pages) {
    request.set_page_token(space.next_page_token());
    space.clear_next_page_token();
    space.MergeFrom(connection.list(request));
  }
  std::vector<ConfigRow> rows;
  for (const v1::Candidate& candidate : space.candidates()) {
    if (limit > 0 && std::ssize(rows) == limit) break;
    if (options.json)
      print_line(client::to_json(candidate, {{"problem", space.problem()}, {"device", space.device()}}));
    const std::string predicted = candidate.has_predicted_us() ? figure(candidate.predicted_us()) : "";
    rows.push_back({&candidate, {std::to_string(rows.size() + 1), predicted}});
  }
  if (options.json) return kDone;
  print_text(fmt::format("{}{} for {}\nOn {}\n\n{}", space.total_is_bound() ? "Up to " : "",
                         counted(space.total(), "candidate"), space.problem(),
                         device_label(space.device(), space.device_assumed()),
                         config_tables({{"rank"}, {"predicted us"}}, rows)));
  if (limit > 0 && limit < space.total()) {
    print_remark(fmt::format("These are the first {}; --limit 0 lists all.", limit));
  }
  return kDone;
}

}  // namespace warptune::cli
