#include "client/cli/totals.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "client/cli/output.h"
#include "client/rpc/result.h"

namespace warptune::cli {
namespace {

/// Where the library is this much slower, a framework is unlikely to call it.
constexpr double kSuspectRatio = 3;

/// The sums of two times over some problems, weighted by their counts.
struct Totals {
  int problems = 0;
  double us = 0, other_us = 0;

  void add(const v1::Result& result, double its_us, double its_other_us) {
    const auto count = static_cast<double>(std::max<int64_t>(result.count(), 1));
    ++problems;
    us += count * its_us;
    other_us += count * its_other_us;
  }
  [[nodiscard]] double ratio() const { return other_us / us; }
};

std::string against_limit(const std::vector<const v1::Result*>& results, bool of_own) {
  Totals all, limited;
  for (const v1::Result* result : results) {
    const double us = (of_own ? result->own() : winner_of(*result)).timing().median_us();
    if (us > 0) all.add(*result, us, 0);
    if (us > 0 && result->has_limit_us()) limited.add(*result, us, result->limit_us());
  }
  if (all.problems < 2) return "";
  const bool has_counts = std::ranges::any_of(results, [](const v1::Result* result) { return result->count() > 1; });
  std::string text = fmt::format("\nTogether{}, these {} problems take {} us",
                                 has_counts ? " and with their counts" : "", all.problems, figure(all.us));
  if (limited.problems == all.problems) text += fmt::format(", at {:.0f}% of the limit", 100 * limited.ratio());
  return text + ".\n";
}

std::string against_library(const std::vector<const v1::Result*>& results) {
  Totals raced, plausible;
  double worst = HUGE_VAL;
  for (const v1::Result* result : results) {
    const std::optional<double> ratio = client::ratio_of(*result);
    if (!ratio) continue;
    const double own_us = result->own().timing().median_us(), library_us = result->library().timing().median_us();
    raced.add(*result, own_us, library_us);
    if (*ratio <= kSuspectRatio) plausible.add(*result, own_us, library_us);
    worst = std::min(worst, *ratio);
  }
  if (raced.problems < 2) return "";
  std::string text = fmt::format(
      "Own kernels against the library on {} problems: {} us against {} us, {:.3f}x. The worst is {:.3f}x.\n",
      raced.problems, figure(raced.us), figure(raced.other_us), raced.ratio(), worst);
  if (plausible.problems == raced.problems) return text;
  text += fmt::format("On {} the library is over {:g} times slower. Your framework may have a faster kernel there.",
                      counted(raced.problems - plausible.problems, "problem"), kSuspectRatio);
  if (plausible.problems > 0) text += fmt::format(" The others give {:.3f}x.", plausible.ratio());
  return text + '\n';
}

}  // namespace

std::string totals_of(const std::vector<const v1::Result*>& results, bool of_own) {
  std::vector<const v1::Result*> pooled = results;
  const auto chained = std::erase_if(pooled, [](const v1::Result* result) { return is_chained(*result); });
  if (pooled.empty()) pooled = results;
  std::string text = against_limit(pooled, of_own) + against_library(pooled);
  if (!text.empty() && pooled.size() < results.size())
    text += fmt::format("That leaves out {}.\n", counted(chained, "chained result"));
  return text;
}

}  // namespace warptune::cli
