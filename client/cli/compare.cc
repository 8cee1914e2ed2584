// compare: two sets of results side by side, with a verdict on each problem.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/compare_sides.h"
#include "client/cli/output.h"
#include "client/cli/verdict.h"
#include "client/rpc/result.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune::cli {
namespace {

/// One side's figure for a problem.
struct Figure {
  const v1::Result* result = nullptr;
  const v1::Trial* trial = nullptr;
};

/// One of the figures may be absent, and then there is no verdict.
struct Match {
  Figure a;
  Figure b;
  std::optional<Verdict> verdict;

  [[nodiscard]] const v1::Result& any() const { return a.result != nullptr ? *a.result : *b.result; }
  [[nodiscard]] double change() const { return b.trial->timing().median_us() / a.trial->timing().median_us() - 1; }
  [[nodiscard]] std::string words() const {
    return std::string(verdict ? words_for(*verdict) : a.result != nullptr ? "only in A" : "only in B");
  }
};

/// "3%" gives 0.03. A bare number is refused, since 0.03 and 3 could each mean either.
double parse_share(std::string_view text, std::string_view flag) {
  double percent = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), percent);
  if (error != std::errc() || text.substr(end - text.data()) != "%" || !std::isfinite(percent) || percent < 0) {
    fail(Code::kInvalidArgument, "{} '{}' is not a percentage; give one such as 3%", flag, text);
  }
  return percent / 100;
}

bool has_several_devices(const Side& side) {
  return std::ranges::any_of(side.results, [&](const v1::Result& r) { return r.device() != side.results[0].device(); });
}

/// In A's order, then B's.
std::vector<Match> match_up(const Side& a, const Side& b, bool by_device, bool own_only, double noise) {
  std::vector<Match> matches;
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (const auto& [side, figure] : {std::pair(&a, &Match::a), std::pair(&b, &Match::b)}) {
    for (const v1::Result& result : side->results) {
      const v1::Trial* trial = own_only ? &result.own() : client::winner_of(result);
      if (trial == nullptr || !(trial->timing().median_us() > 0)) continue;
      const auto [at, is_new] =
          positions.try_emplace({result.problem(), by_device ? result.device() : ""}, matches.size());
      if (is_new) matches.emplace_back();
      matches[at->second].*figure = {&result, trial};
    }
  }
  for (Match& match : matches) {
    if (match.a.trial != nullptr && match.b.trial != nullptr) {
      // Two searches of one space can end on different configurations, which adds to the drift.
      const v1::Trial &first = *match.a.trial, &second = *match.b.trial;
      const bool is_other_config = first.revision() == second.revision() &&
                                   first.candidate().family() == second.candidate().family() &&
                                   first.candidate().config() != second.candidate().config();
      match.verdict = verdict_of(first.timing(), second.timing(), is_other_config ? 2 * noise : noise);
    }
  }
  return matches;
}

std::string caveat(std::string_view side, const Figure& figure) {
  if (figure.trial == nullptr) return "";
  const char* label = client::is_disturbed(*figure.result) ? "disturbed"
                      : figure.result->stale()             ? "stale"
                      : figure.result->shipped()           ? "shipped"
                                                           : nullptr;
  const std::string labels =
      joined({label == nullptr ? "" : label, figure.result->imported_by().empty() ? "" : "imported"}, " and ");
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
          {"shipped", figure.result->shipped()},
          {"imported_by", figure.result->imported_by()},
          {"stale", figure.result->stale()},
          {"disturbed", client::is_disturbed(*figure.result)}};
}

void print_match_as_json(const Match& match) {
  std::string verdict = lower_case(match.words());
  std::ranges::replace(verdict, ' ', '_');
  const nlohmann::ordered_json object{{"problem", match.any().problem()},
                                      {"name", match.any().name()},
                                      {"a", figure_as_json(match.a)},
                                      {"b", figure_as_json(match.b)},
                                      {"change", match.verdict ? nlohmann::ordered_json(match.change()) : nullptr},
                                      {"verdict", verdict}};
  print_line(object.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
}

/// What else differs, and so may be the cause.
std::string differences_in(const Match& match) {
  if (!match.verdict || *match.verdict == Verdict::kTooClose) return "";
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
  Table table({{"problem", Table::kLeft},
               {"device", Table::kLeft},
               {"A us"},
               {"95% interval"},
               {"B us"},
               {"95% interval"},
               {"change"},
               {"B is", Table::kLeft},
               {"", Table::kLeft}});
  for (const Match& match : matches) {
    const v1::Result& result = match.any();
    std::vector<std::string> cells{problem_label(result.name(), result.problem()), by_device ? result.device() : ""};
    for (const v1::Trial* trial : {match.a.trial, match.b.trial}) {
      cells.push_back(trial == nullptr ? "-" : figure(trial->timing().median_us()));
      cells.push_back(trial == nullptr ? "-"
                                       : figure(trial->timing().low_us()) + "-" + figure(trial->timing().high_us()));
    }
    cells.insert(cells.end(), {match.verdict ? fmt::format("{:+.1f}%", 100 * match.change()) : "-", match.words(),
                               joined({differences_in(match), caveat("A", match.a), caveat("B", match.b)})});
    table.add(std::move(cells));
  }
  table.print();
}

void print_tally(const std::vector<Match>& matches, double noise) {
  std::map<Verdict, int> counts;
  double log_sum = 0;
  int compared = 0;
  for (const Match& match : matches) {
    if (!match.verdict) continue;
    ++counts[*match.verdict];
    ++compared;
    log_sum += std::log1p(match.change());
  }
  print_text(fmt::format(
      "\n{} faster, {} slower and {} too close to tell, with {:g}% allowed for noise. Geomean of the times: {:+.1f}%\n",
      counts[Verdict::kFaster], counts[Verdict::kSlower], counts[Verdict::kTooClose], 100 * noise,
      100 * std::expm1(log_sum / compared)));
}

/// A problem that B lacks fails the gate too, or a kernel that broke would pass it.
ExitStatus apply_gate(const std::vector<Match>& matches, double limit) {
  const int64_t slower = std::ranges::count_if(
      matches, [&](const Match& match) { return match.verdict == Verdict::kSlower && match.change() > limit; });
  const int64_t lost = std::ranges::count_if(matches, [](const Match& match) { return match.b.trial == nullptr; });
  if (slower > 0)
    print_error(fmt::format("B is more than {:g}% slower on {}", 100 * limit, counted(slower, "problem")));
  if (lost > 0) print_error(fmt::format("B has no time for {} of A", counted(lost, "problem")));
  return slower + lost > 0 ? kFailed : kDone;
}

}  // namespace

ExitStatus run_compare(const Options& options) {
  const double noise = options.noise ? parse_share(*options.noise, "--noise") : kDefaultNoise;
  const double limit = options.regression ? parse_share(*options.regression, "--fail-on-regression") : 0;
  const Side a = read_side(options.words.at(0), options);
  const Side b = read_side(options.words.at(1), options);
  const bool by_device = has_several_devices(a) || has_several_devices(b);
  const bool own_only = options.no_libraries || a.is_bench || b.is_bench;
  const std::vector<Match> matches = match_up(a, b, by_device, own_only, noise);
  if (std::ranges::none_of(matches, [](const Match& match) { return match.verdict.has_value(); })) {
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
  return options.regression ? apply_gate(matches, limit) : kDone;
}

}  // namespace warptune::cli
