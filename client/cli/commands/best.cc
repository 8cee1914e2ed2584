#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/cli/report.h"
#include "client/rpc/json.h"

namespace warptune::cli {
namespace {

std::string source_of(const v1::LookupResponse& answer) {
  return joined({client::enum_word(v1::LookupResponse::Source_descriptor(), answer.source()),
                 answer.shipped() ? "shipped" : "", answer.imported() ? "imported" : "", answer.stale() ? "stale" : "",
                 answer.checked() ? "" : "unchecked"});
}

void print_answer(const v1::LookupResponse& answer) {
  TextTable table({{"", kLeft}, {"", kLeft}});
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
  TextTable table(
      {{"problem", kLeft}, {"source", kLeft}, {"time us"}, {"predicted us"}, {"family", kLeft}, {"config", kLeft}});
  for (size_t i = 0; i < answers.size(); ++i) {
    const v1::LookupResponse& answer = answers[i];
    table.add({problem_label(problems[i].name(), answer.problem()), source_of(answer),
               answer.has_time_us() ? figure(answer.time_us()) : "-",
               answer.has_predicted_us() ? figure(answer.predicted_us()) : "-", answer.family(), answer.config()});
  }
  print_line("On " + device_label(answers.front().device(), answers.front().device_assumed()));
  table.print();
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

}  // namespace warptune::cli
