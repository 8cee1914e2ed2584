#include "core/problem/comparison.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune {
namespace {

std::string listed(std::vector<std::string> words, std::string_view separator = ", ") {
  std::erase(words, "");
  return join(words, separator);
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

std::string caveat(std::string_view side, const Figure& figure) {
  if (figure.trial == nullptr) return "";
  const v1::Result& result = *figure.result;
  const char* label = is_disturbed(result) ? "disturbed" : result.stale() ? "stale" : result.shipped() ? "shipped" : "";
  const std::string labels =
      listed({label, is_chained(result) ? "chained" : "", result.imported_by().empty() ? "" : "imported"}, " and ");
  return labels.empty() ? "" : fmt::format("{} is {}", side, labels);
}

std::string differences_in(const Match& match) {
  if (!match.is_comparable() || match.verdict == kTooClose) return "";
  const auto moved = [](std::string_view what, const std::string& from, const std::string& to) {
    return from == to ? "" : fmt::format("{}{} -> {}", what, from, to);
  };
  const v1::Trial &a = *match.a.trial, &b = *match.b.trial;
  const bool has_one_family = a.candidate().family() == b.candidate().family();
  return listed({moved("", a.candidate().family(), b.candidate().family()),
                 has_one_family && a.revision() != b.revision() ? "other revision" : "",
                 has_one_family && a.candidate().config() != b.candidate().config() ? "other config" : "",
                 moved("driver ", match.a.result->driver(), match.b.result->driver()),
                 moved("", match.a.result->compiler(), match.b.result->compiler())});
}

}  // namespace

ComparedSide side_of(const google::protobuf::RepeatedPtrField<v1::Result>& results) {
  return {results.pointer_begin(), results.pointer_end()};
}

bool has_several_devices(const ComparedSide& side) {
  return std::ranges::any_of(side, [&](const v1::Result* result) { return result->device() != side[0]->device(); });
}

std::vector<Match> match_up(const ComparedSide& a, const ComparedSide& b, bool own_only, double noise) {
  const bool by_device = has_several_devices(a) || has_several_devices(b);
  std::vector<Match> matches;
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (const auto& [side, figure] : {std::pair(&a, &Match::a), std::pair(&b, &Match::b)}) {
    for (const v1::Result* result : *side) {
      const v1::Trial* trial = own_only ? &result->own() : &winner_of(*result);
      if (!(trial->timing().median_us() > 0)) continue;
      const auto [at, is_new] =
          positions.try_emplace({result->problem(), by_device ? result->device() : ""}, matches.size());
      if (is_new) matches.emplace_back();
      matches[at->second].*figure = {result, trial};
    }
  }
  for (Match& match : matches) match.verdict = verdict_of(match, noise);
  return matches;
}

std::string remarks_on(const Match& match) {
  return listed({differences_in(match), caveat("A", match.a), caveat("B", match.b)});
}

std::optional<double> mean_change(const std::vector<Match>& matches) {
  const auto compared = static_cast<double>(std::ranges::count_if(matches, &Match::is_comparable));
  double log_sum = 0;
  for (const Match& match : matches) log_sum += match.is_comparable() ? std::log1p(match.change()) : 0;
  return compared == 0 ? std::nullopt : std::optional(std::expm1(log_sum / compared));
}

double parse_percentage(std::string_view text, std::string_view flag) {
  double percent = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), percent);
  if (error != std::errc() || text.substr(end - text.data()) != "%" || !std::isfinite(percent) || percent < 0) {
    fail(Code::kInvalidArgument, "{} '{}' is not a percentage; give one such as 3%", flag, text);
  }
  return percent / 100;
}

}  // namespace warptune
