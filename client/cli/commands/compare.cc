#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/output.h"
#include "client/cli/selection.h"
#include "client/rpc/job_watch.h"
#include "client/rpc/result.h"
#include "core/base/environment.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/comparison.h"

namespace warptune::cli {
namespace {

/// The results that the argument A or B names.
struct ResultSet {
  std::string label;
  Repeated<v1::Result> results;
  bool is_bench = false;  ///< A bench is compared by its own kernel, even where the library won.
};

ResultSet job_side(int64_t id, const Options& options) {
  require_named_database(options);
  const v1::Job job = client::Connection(options.server, options.db).get_job(id);
  if (!client::has_ended(job)) {
    fail(Code::kInvalidArgument, "job {0} has not ended; wait for it with `warptune jobs {0} --watch`", id);
  }
  return {fmt::format("job {} on {}", id, device_label(job.device())), job.results(), job.kind() == v1::JOB_KIND_BENCH};
}

/// Asks the file's embedded server, even if WARPTUNE_SERVER names another.
Repeated<v1::Result> results_in(const std::string& file, const v1::ListResultsRequest& request) {
  const std::string named = environment_variable("WARPTUNE_SERVER");
  unsetenv("WARPTUNE_SERVER");
  client::Connection connection("", file);
  if (!named.empty()) setenv("WARPTUNE_SERVER", named.c_str(), 1);
  return connection.list_all(request).results();
}

ResultSet database_side(const std::string& file, const Options& options) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored) || std::filesystem::is_empty(file, ignored)) {
    fail(Code::kInvalidArgument, "there is no database {}", file);
  }
  ResultSet side{"database " + file, results_in(file, request_for<v1::ListResultsRequest>(options))};
  // Shipped results are in the program, and would be the same on both sides.
  const auto is_shipped = [](const v1::Result& result) { return result.shipped(); };
  side.results.erase(std::remove_if(side.results.begin(), side.results.end(), is_shipped), side.results.end());
  return side;
}

ResultSet device_side(const std::string& device, const Options& options) {
  require_named_database(options);
  v1::ListResultsRequest request;
  request.set_device(device);
  ResultSet side{device, client::Connection(options.server, options.db).list_all(request).results()};
  if (!side.results.empty()) side.label = device_label(side.results[0].device());
  return side;
}

ResultSet read_side(const std::string& word, const Options& options) {
  if (word.empty()) fail(Code::kInvalidArgument, "a side is empty; give a job's number, a database or a device");
  int64_t id = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), id);
  if (error == std::errc() && end == word.data() + word.size()) return job_side(id, options);
  return word.find_first_of("./") == std::string::npos ? device_side(word, options) : database_side(word, options);
}

nlohmann::ordered_json figure_as_json(const Figure& figure) {
  if (figure.trial == nullptr) return nullptr;
  const v1::Timing& timing = figure.trial->timing();
  return {{"device", figure.result->device()},
          {"result_id", figure.result->id()},
          {"family", figure.trial->candidate().family()},
          {"config", figure.trial->candidate().config()},
          {"time_us", timing.median_us()},
          {"low_us", timing.low_us()},
          {"high_us", timing.high_us()},
          {"compiler", figure.result->compiler()},
          {"driver", figure.result->driver()},
          {"timing_method", timing_word(*figure.result)},
          {"shipped", figure.result->shipped()},
          {"imported_by", figure.result->imported_by()},
          {"stale", figure.result->stale()},
          {"disturbed", is_disturbed(*figure.result)}};
}

void print_match_as_json(const Match& match) {
  std::string verdict = lower_case(match.verdict);
  std::ranges::replace(verdict, ' ', '_');
  const nlohmann::ordered_json object{
      {"problem", match.any().problem()},
      {"name", match.any().name()},
      {"a", figure_as_json(match.a)},
      {"b", figure_as_json(match.b)},
      {"change", match.is_comparable() ? nlohmann::ordered_json(match.change()) : nullptr},
      {"verdict", verdict}};
  print_line(object.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
}

void print_matches(const std::vector<Match>& matches, bool by_device) {
  TextTable table({{"problem", kLeft},
                   {"device", kLeft},
                   {"A us"},
                   {"95% interval"},
                   {"B us"},
                   {"95% interval"},
                   {"change"},
                   {"B is", kLeft},
                   {"", kLeft}});
  for (const Match& match : matches) {
    const v1::Result& result = match.any();
    std::vector<std::string> cells{problem_label(result.name(), result.problem()), by_device ? result.device() : ""};
    for (const v1::Trial* trial : {match.a.trial, match.b.trial}) {
      cells.push_back(trial == nullptr ? "-" : figure(trial->timing().median_us()));
      cells.push_back(trial == nullptr ? "-" : interval_of(trial->timing()));
    }
    cells.insert(cells.end(), {match.is_comparable() ? fmt::format("{:+.1f}%", 100 * match.change()) : "-",
                               match.verdict, remarks_on(match)});
    table.add(std::move(cells));
  }
  table.print();
}

void print_tally(const std::vector<Match>& matches, double noise) {
  const auto count = [&](std::string_view verdict) { return std::ranges::count(matches, verdict, &Match::verdict); };
  const std::optional<double> change = mean_change(matches);
  if (!change) return;
  print_text(fmt::format(
      "\n{} faster, {} slower and {} too close to tell, with {:g}% allowed for noise. Geomean of the times: {:+.1f}%\n",
      count(kFaster), count(kSlower), count(kTooClose), 100 * noise, 100 * *change));
}

void explain_timing(int64_t count) {
  print_remark(fmt::format(
      "{} cannot be compared: one side is chained (timed back to back), and the other was timed between other kernels. "
      "Measure the chained side again with this release, for example with `warptune tune --stale`.",
      counted(count, "problem")));
}

/// A problem that B lacks, or that cannot be compared, fails the gate too, or a kernel that broke would pass it.
ExitStatus apply_gate(const std::vector<Match>& matches, double limit) {
  const int64_t slower = std::ranges::count_if(
      matches, [&](const Match& match) { return match.verdict == kSlower && match.change() > limit; });
  const int64_t lost = std::ranges::count_if(matches, [](const Match& match) { return match.b.trial == nullptr; });
  const int64_t unlike = std::ranges::count(matches, kTimedDifferently, &Match::verdict);
  if (slower > 0)
    print_error(fmt::format("B is more than {:g}% slower on {}", 100 * limit, counted(slower, "problem")));
  if (lost > 0) print_error(fmt::format("B has no time for {} of A", counted(lost, "problem")));
  if (unlike > 0) print_error(fmt::format("A and B were timed differently on {}", counted(unlike, "problem")));
  return slower + lost + unlike > 0 ? kFailed : kDone;
}

}  // namespace

ExitStatus run_compare(const Options& options) {
  const double noise = options.noise ? parse_percentage(*options.noise, "--noise") : kDefaultNoise;
  const double limit = options.regression ? parse_percentage(*options.regression, "--fail-on-regression") : 0;
  const Selection selection(options);
  ResultSet a = read_side(options.words.at(0), options), b = read_side(options.words.at(1), options);
  for (ResultSet* side : {&a, &b}) selection.narrow(side->results);
  const bool by_device = has_several_devices(side_of(a.results)) || has_several_devices(side_of(b.results));
  const bool own_only = options.no_libraries || a.is_bench || b.is_bench;
  const std::vector<Match> matches = match_up(side_of(a.results), side_of(b.results), own_only, noise);
  if (std::ranges::none_of(matches, &Match::has_both)) {
    fail(Code::kInvalidArgument, "there is nothing to compare: {} has {}, {} has {}, and they share no problem",
         a.label, counted(a.results.size(), "result"), b.label, b.results.size());
  }
  if (options.json) {
    std::ranges::for_each(matches, print_match_as_json);
  } else {
    print_text(fmt::format("A is {}\nB is {}\nThe times are those of {}.\n\n", a.label, b.label,
                           own_only ? "the own kernels" : "the winners"));
    print_matches(matches, by_device);
    print_tally(matches, noise);
  }
  if (const int64_t unlike = std::ranges::count(matches, kTimedDifferently, &Match::verdict)) explain_timing(unlike);
  return options.regression ? apply_gate(matches, limit) : kDone;
}

}  // namespace warptune::cli
