// The commands that change nothing: best, space, problems, results and devices.
#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "client/cli/commands.h"
#include "client/cli/config_table.h"
#include "client/cli/database_choice.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/cli/report.h"
#include "client/cli/selection.h"
#include "client/cli/t4.h"
#include "client/rpc/connection.h"
#include "client/rpc/json.h"
#include "core/base/fail.h"
#include "core/problem/problem_file.h"

namespace warptune::cli {
namespace {

constexpr int kCandidatesForPeople = 20;
constexpr int kMostPages = 100;

template <class Request>
Request request_for(const Options& options) {
  Request request;
  request.set_device(options.device);
  request.set_replay(options.replay);
  return request;
}

std::string source_of(const v1::LookupResponse& answer) {
  return joined({client::enum_word(v1::LookupResponse::Source_descriptor(), answer.source()),
                 answer.shipped() ? "shipped" : "", answer.imported() ? "imported" : "", answer.stale() ? "stale" : "",
                 answer.checked() ? "" : "unchecked"});
}

void print_answer(const v1::LookupResponse& answer) {
  Table table({{"", Table::kLeft}, {"", Table::kLeft}});
  table.add({"problem", answer.problem()});
  table.add({"device", device_label(answer.device(), answer.device_assumed())});
  table.add({"source", source_of(answer)});
  if (answer.has_neighbour()) {
    const auto& neighbour = answer.neighbour();
    table.add({"neighbour",
               fmt::format("{} on {}, {} us", neighbour.problem(), neighbour.device(), figure(neighbour.time_us()))});
  }
  table.add({"family", answer.family()});
  table.add({"config", answer.config()});
  if (answer.family() == "custom") table.add({"revision", answer.revision()});
  table.add({"time", answer.has_time_us() ? figure(answer.time_us()) + " us" : "not measured"});
  if (answer.has_predicted_us()) table.add({"predicted", figure(answer.predicted_us()) + " us"});
  table.print();
}

void print_answers(const std::vector<v1::Problem>& problems, const std::vector<v1::LookupResponse>& answers) {
  Table table({{"problem", Table::kLeft},
               {"source", Table::kLeft},
               {"time us"},
               {"predicted us"},
               {"family", Table::kLeft},
               {"config", Table::kLeft}});
  for (size_t i = 0; i < answers.size(); ++i) {
    const v1::LookupResponse& answer = answers[i];
    table.add({problem_label(problems[i].name(), answer.problem()), source_of(answer),
               answer.has_time_us() ? figure(answer.time_us()) : "-",
               answer.has_predicted_us() ? figure(answer.predicted_us()) : "-", answer.family(), answer.config()});
  }
  print_line("On " + device_label(answers.front().device(), answers.front().device_assumed()));
  table.print();
}

void list_trials(client::Connection& connection, const v1::Result& result, bool json) {
  if (result.shipped()) {
    print_remark(fmt::format("The result on {} came with warptune, without its trials.", result.device()));
    return;
  }
  v1::ListTrialsRequest request;
  request.set_result_id(result.id());
  const v1::ListTrialsResponse listing = connection.list_all(request);
  if (json) {
    for (const v1::Trial& trial : listing.trials()) {
      print_line(client::to_json(trial, {{"problem", result.problem()}, {"device", result.device()}}));
    }
    return;
  }
  print_text(fmt::format("{} of {}\nOn {}\n\n", counted(listing.trials_size(), "trial"), result.problem(),
                         device_label(result.device())));
  print_trials(listing.trials());
}

}  // namespace

ExitStatus run_best(const Options& options) {
  const std::vector<v1::Problem> problems = read_problems(options);
  remark_on_missing_database(options);
  client::Connection connection(options.server, options.db);
  auto request = request_for<v1::LookupRequest>(options);
  request.set_no_libraries(options.no_libraries);

  std::vector<v1::LookupResponse> answers;
  for (const v1::Problem& problem : problems) {
    *request.mutable_problem() = problem;
    answers.push_back(with_size_as_input([&] { return connection.lookup(request); }));
    if (options.json) print_line(client::to_json(answers.back(), {{"name", problem.name()}}));
  }
  if (options.json) return kDone;
  if (answers.size() == 1) {
    print_answer(answers.front());
  } else {
    print_answers(problems, answers);
  }
  return kDone;
}

ExitStatus run_space(const Options& options) {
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
  ConfigTable table({{"rank"}, {"predicted us"}});
  int rank = 0;
  for (const v1::Candidate& candidate : space.candidates()) {
    if (++rank > limit && limit > 0) break;
    if (options.json) {
      print_line(client::to_json(candidate, {{"problem", space.problem()}, {"device", space.device()}}));
    } else {
      table.add(candidate,
                {std::to_string(rank), candidate.has_predicted_us() ? figure(candidate.predicted_us()) : ""});
    }
  }
  if (options.json) return kDone;
  print_text(fmt::format("{}{} for {}\nOn {}\n\n{}", space.total_is_bound() ? "Up to " : "",
                         counted(space.total(), "candidate"), space.problem(),
                         device_label(space.device(), space.device_assumed()), table.text()));
  if (limit > 0 && limit < space.total()) {
    print_remark(fmt::format("These are the first {}; --limit 0 lists all.", limit));
  }
  return kDone;
}

ExitStatus run_problems(const Options& options) {
  for (const v1::Problem& problem : read_problems(options)) {
    print_line(options.json ? client::to_json(problem, {{"problem", problem.text()}})
                            : labelled_line(problem, options.names));
  }
  return kDone;
}

ExitStatus run_results(const Options& options) {
  auto request = request_for<v1::ListResultsRequest>(options);
  if (!options.words.empty()) *request.mutable_problem() = read_one_problem(options);
  const Selection selection(options);
  require_named_database(options);
  client::Connection connection(options.server, options.db);
  v1::ListResultsResponse listing = connection.list_all(request);
  const int unfiltered = listing.results_size();
  selection.narrow(*listing.mutable_results());

  if (!options.t4.empty()) {
    if (listing.results_size() != 1)
      fail(Code::kInvalidArgument, "a T4 file holds one search, and this problem has {}; tune it, or give --device",
           listing.results_size());
    write_t4(connection, listing.results(0), options.t4);
  } else if (options.list_trials) {
    for (const v1::Result& result : listing.results()) list_trials(connection, result, options.json);
  } else if (options.json) {
    for (const v1::Result& result : listing.results()) print_line(client::to_json(result));
  } else {
    print_results(listing.results());
  }
  if (listing.results().empty() && !options.json) {
    print_remark(unfiltered > 0 ? fmt::format("The filters leave none of {}.", counted(unfiltered, "result"))
                                : "No results. Make some with `warptune tune PROBLEM`.");
  }
  return kDone;
}

ExitStatus run_devices(const Options& options) {
  const v1::ListDevicesResponse listing = client::Connection(options.server, options.db).list(v1::ListDevicesRequest());
  if (options.json) {
    for (const auto& entry : listing.devices()) print_line(client::to_json(entry));
    return kDone;
  }
  Table table({{"device", Table::kLeft},
               {"aliases", Table::kLeft},
               {"product", Table::kLeft},
               {"arch"},
               {"SMs"},
               {"GiB"},
               {"GPUs"},
               {"results"},
               {"", Table::kLeft}});
  for (const auto& entry : listing.devices()) {
    const v1::Device& device = entry.device();
    table.add({device.name(), joined({entry.aliases().begin(), entry.aliases().end()}), device.product(),
               fmt::format("sm_{}", device.architecture()), std::to_string(device.sm_count()),
               std::to_string(device.memory_bytes() >> 30), std::to_string(entry.gpu_count()),
               std::to_string(entry.result_count()),
               joined({entry.is_default() ? "default" : "", entry.recorded() ? "recorded" : ""})});
  }
  table.print();
  if (!listing.no_gpu_reason().empty()) print_remark("The server has no GPU: " + listing.no_gpu_reason());
  return kDone;
}

}  // namespace warptune::cli
