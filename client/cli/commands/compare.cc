#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <map>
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

namespace warptune::cli {
namespace {

/// A timing's interval covers the noise within one run. This fraction allows for the drift between runs.
constexpr double kDefaultNoise = 0.02;

constexpr std::string_view kFaster = "faster", kSlower = "slower", kTooClose = "too close to tell";
constexpr std::string_view kTimedDifferently = "timed differently";

/// The results that the argument A or B names.
struct ResultSet {
  std::string label;
  Repeated<v1::Result> results;
  bool is_bench = false;  ///< A bench is compared by its own kernel, even where the library won.
};

/// One side's measurement of a problem.
struct Figure {
  const v1::Result* result = nullptr;
  const v1::Trial* trial = nullptr;
};

/// One of the figures may be absent.
struct Match {
  Figure a;
  Figure b;
  std::string verdict;

  [[nodiscard]] bool has_both() const { return a.trial != nullptr && b.trial != nullptr; }
  [[nodiscard]] bool is_comparable() const { return has_both() && are_timed_alike(*a.result, *b.result); }
  [[nodiscard]] const v1::Result& any() const { return a.result != nullptr ? *a.result : *b.result; }
  [[nodiscard]] double change() const { return b.trial->timing().median_us() / a.trial->timing().median_us() - 1; }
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

/// B differs from A only if their intervals are further apart than `noise`, which is a fraction of the time.
std::string_view verdict_of(const Match& match, double noise) {
  if (!match.has_both()) return match.a.trial != nullptr ? "only in A" : "only in B";
  if (!match.is_comparable()) return kTimedDifferently;
  const v1::Trial &a = *match.a.trial, &b = *match.b.trial;
  // Two searches of one space can end on different configurations, which adds to the drift.
  const bool is_other_config = a.revision() == b.revision() && a.candidate().family() == b.candidate().family() &&
                               a.candidate().config() != b.candidate().config();
  const double margin = 1 + (is_other_config ? 2 * noise : noise);
  if (b.timing().low_us() > a.timing().high_us() * margin) return kSlower;
  return a.timing().low_us() > b.timing().high_us() * margin ? kFaster : kTooClose;
}

/// "3%" gives 0.03. A bare number is refused, since 0.03 and 3 could each mean either.
double parse_percentage(std::string_view text, std::string_view flag) {
  double percent = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), percent);
  if (error != std::errc() || text.substr(end - text.data()) != "%" || !std::isfinite(percent) || percent < 0) {
    fail(Code::kInvalidArgument, "{} '{}' is not a percentage; give one such as 3%", flag, text);
  }
  return percent / 100;
}

bool has_several_devices(const ResultSet& side) {
  return std::ranges::any_of(side.results, [&](const v1::Result& r) { return r.device() != side.results[0].device(); });
}

/// Pairs the results by problem, in A's order and then B's.
std::vector<Match> match_up(const ResultSet& a, const ResultSet& b, bool by_device, bool own_only, double noise) {
  std::vector<Match> matches;
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (const auto& [side, figure] : {std::pair(&a, &Match::a), std::pair(&b, &Match::b)}) {
    for (const v1::Result& result : side->results) {
      const v1::Trial* trial = own_only ? &result.own() : &winner_of(result);
      if (!(trial->timing().median_us() > 0)) continue;
      const auto [at, is_new] =
          positions.try_emplace({result.problem(), by_device ? result.device() : ""}, matches.size());
      if (is_new) matches.emplace_back();
      matches[at->second].*figure = {&result, trial};
    }
  }
  for (Match& match : matches) match.verdict = verdict_of(match, noise);
  return matches;
}

std::string caveat(std::string_view side, const Figure& figure) {
  if (figure.trial == nullptr) return "";
  const v1::Result& result = *figure.result;
  const char* label = is_disturbed(result) ? "disturbed" : result.stale() ? "stale" : result.shipped() ? "shipped" : "";
  const std::string labels =
      joined({label, is_chained(result) ? "chained" : "", result.imported_by().empty() ? "" : "imported"}, " and ");
  return labels.empty() ? "" : fmt::format("{} is {}", side, labels);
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

/// Lists what else differs between the two sides, since it may be the cause of the change.
std::string differences_in(const Match& match) {
  if (!match.is_comparable() || match.verdict == kTooClose) return "";
  const auto moved = [](std::string_view what, const std::string& from, const std::string& to) {
    return from == to ? "" : fmt::format("{}{} -> {}", what, from, to);
  };
  const v1::Trial &a = *match.a.trial, &b = *match.b.trial;
  const bool has_one_family = a.candidate().family() == b.candidate().family();
  return joined({moved("", a.candidate().family(), b.candidate().family()),
                 has_one_family && a.revision() != b.revision() ? "other revision" : "",
                 has_one_family && a.candidate().config() != b.candidate().config() ? "other config" : "",
                 moved("driver ", match.a.result->driver(), match.b.result->driver()),
                 moved("", match.a.result->compiler(), match.b.result->compiler())});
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
    cells.insert(cells.end(),
                 {match.is_comparable() ? fmt::format("{:+.1f}%", 100 * match.change()) : "-", match.verdict,
                  joined({differences_in(match), caveat("A", match.a), caveat("B", match.b)})});
    table.add(std::move(cells));
  }
  table.print();
}

void print_tally(const std::vector<Match>& matches, double noise) {
  const auto count = [&](std::string_view verdict) { return std::ranges::count(matches, verdict, &Match::verdict); };
  const auto compared = static_cast<double>(std::ranges::count_if(matches, &Match::is_comparable));
  if (compared == 0) return;
  double log_sum = 0;
  for (const Match& match : matches) log_sum += match.is_comparable() ? std::log1p(match.change()) : 0;
  print_text(fmt::format(
      "\n{} faster, {} slower and {} too close to tell, with {:g}% allowed for noise. Geomean of the times: {:+.1f}%\n",
      count(kFaster), count(kSlower), count(kTooClose), 100 * noise, 100 * std::expm1(log_sum / compared)));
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
  const bool by_device = has_several_devices(a) || has_several_devices(b);
  const bool own_only = options.no_libraries || a.is_bench || b.is_bench;
  const std::vector<Match> matches = match_up(a, b, by_device, own_only, noise);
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
