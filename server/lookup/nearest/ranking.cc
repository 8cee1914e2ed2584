#include "server/lookup/nearest/ranking.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "kernels/catalog/catalog.h"
#include "kernels/catalog/own_families.h"
#include "kernels/catalog/unfused.h"
#include "warptune/error.h"

namespace warptune::server {
namespace {

using Reach = kernels::Space::Reach;

constexpr size_t kSuggestions = 4;

// These are distances between problems.
constexpr double kSurroundedWithin = 0.33;
constexpr double kFar = 1.5;

// How far the best score may lie above the expected one before more candidates are tried.
constexpr double kShortfallAmongMany = 1.08;
constexpr double kShortfallAmongFew = 1.04;

constexpr size_t kKernelsAmongMany = 3;
/// A neighbour's kernels beyond this rank are no candidates. They only show what the cost model overrates.
constexpr size_t kRanksFollowed = 10;
constexpr size_t kShapesAmongFew = 8;

// A kernel counts as this much slower if it has to be compiled, if it differs from a timed kernel in a way that no
// neighbour measured, and if a search would not try it.
constexpr double kCompilePenalty = 1.015;
constexpr double kUnmeasuredPenalty = 1.01;
constexpr double kUnpreferredPenalty = 1.02;
/// Other launch-time parameters are penalized, since the search chose among several and clusters are hard to predict.
constexpr double kOtherLaunchPenalty = 1.04;

/// One cubin, and what all the neighbours that tried it found.
struct Evidence {
  const TimedKernel* kernel = nullptr;  ///< As the closest neighbour timed it.
  size_t neighbour = 0;
  size_t rank = 0;
  double weight = 0;
  double log_error = 0;  ///< Summed with those weights.
  bool is_compiled = false;
};

class Ranking {
 public:
  Ranking(const v1::Problem& problem, const v1::Device& device, std::span<const Neighbour> neighbours)
      : problem_(problem), device_(device) {
    const double flops = std::max(1.0, flops_of(problem)), bytes = std::max(1.0, traffic_bytes_of(problem));
    double weights = 0, log_expected = 0, log_optimism = 0;
    for (size_t n = 0; n < neighbours.size(); ++n) {
      const SearchSummary& summary = neighbours[n].summary;
      // Between two neighbours, these weights interpolate.
      const double weight = 1 / (neighbours[n].distance + 0.01);
      const double growth = std::sqrt(flops / std::max(1.0, summary.flops) * bytes / std::max(1.0, summary.bytes));
      weights += weight;
      log_expected += weight * std::log(summary.best_us / summary.scale * growth);
      log_optimism += weight * std::log(summary.optimism);
      for (size_t rank = 0; rank < summary.kernels.size(); ++rank) learn(summary, n, rank, weight * weight);
    }
    expected_score_ = std::exp(log_expected / weights);
    optimism_ = std::exp(log_optimism / weights);
    std::ranges::stable_sort(evidence_, {}, &Evidence::rank);
    followed_ = {evidence_.begin(), std::ranges::lower_bound(evidence_, kRanksFollowed, {}, &Evidence::rank)};
  }

  /// Scores the fastest kernels as they are, with the work divided for this size.
  void score_best_kernels(size_t most) {
    for (const Evidence& each : followed_.first(std::min(most, followed_.size()))) {
      if (kernels::unfused::is_family(each.kernel->family)) {
        score_two_launches(each);
      } else if (!explore(each, kNothing, Reach::kPreferred) && each.rank == 0) {
        explore(each, kNothing, Reach::kLegal);
      }
    }
  }

  /// Scores each kernel's cubin with all values of the launch-time parameters.
  void vary_launch_parameters() {
    for (const Evidence& each : followed_) explore(each, kLaunch, Reach::kPreferred);
  }

  /// Scores the fastest kernels of different shapes at every tile width, which decides how full the last wave is.
  void vary_widths(size_t most, bool with_launch) {
    std::set<std::pair<std::string, kernels::Values>> shapes;
    for (const Evidence& each : followed_) {
      if (shapes.size() == most) return;
      const kernels::OwnFamily* family = family_of(*each.kernel);
      if (family == nullptr) continue;
      kernels::Values shape = kernels::parse_config(each.kernel->compiled);
      shape.erase(std::string(family->space.compiled().back()));
      if (shapes.emplace(each.kernel->family, std::move(shape)).second) {
        explore(each, kWidth, Reach::kPreferred);
        if (with_launch) explore(each, kWidth | kLaunch, Reach::kPreferred);
      }
    }
  }

  /// The best score over what the neighbours' times promise for this size.
  [[nodiscard]] double shortfall() const { return best_score_ / expected_score_; }

  [[nodiscard]] bool loses_to(double predicted_us) const {
    return predicted_us * optimism_ * kCompilePenalty * kUnmeasuredPenalty < best_score_;
  }

  std::vector<Suggestion> best() && {
    std::vector<Suggestion> all;
    for (auto& [cubin, suggestion] : found_) all.push_back(std::move(suggestion));
    std::ranges::stable_sort(all, {}, &Suggestion::score);
    all.resize(std::min(all.size(), kSuggestions));
    return all;
  }

 private:
  enum Freedom : unsigned { kNothing = 0, kLaunch = 1, kWidth = 2 };

  Evidence* evidence_for(std::string_view family, uint64_t cubin) {
    const auto found = std::ranges::find_if(
        evidence_, [&](const Evidence& each) { return each.kernel->cubin == cubin && each.kernel->family == family; });
    return found == evidence_.end() ? nullptr : &*found;
  }

  void learn(const SearchSummary& summary, size_t neighbour, size_t rank, double weight) {
    const TimedKernel& kernel = summary.kernels[rank];
    Evidence* known = evidence_for(kernel.family, kernel.cubin);
    if (known == nullptr) known = &evidence_.emplace_back(Evidence{&kernel, neighbour, rank});
    known->rank = std::min(known->rank, rank);
    known->weight += weight;
    known->log_error += weight * std::log(kernel.error);
    known->is_compiled |= summary.is_compiled;
  }

  /// Blends the neighbours' errors with that of an unmeasured kernel, which dominates if they are all far away.
  [[nodiscard]] double error_of(const Evidence& evidence) const {
    constexpr double kPriorWeight = 1.5;  // The weight of a neighbour at a distance of 0.8.
    return std::exp((evidence.log_error + kPriorWeight * std::log(optimism_)) / (evidence.weight + kPriorWeight));
  }

  /// Null for two launches, and for a family that is gone.
  [[nodiscard]] const kernels::OwnFamily* family_of(const TimedKernel& kernel) const {
    return kernels::find_own_family(kernel.family, form_of(problem_));
  }

  void score_two_launches(const Evidence& evidence) {
    try {
      const TimedKernel& kernel = *evidence.kernel;
      v1::Candidate candidate = kernels::complete(problem_, device_, kernel.family, kernel.compiled);
      offer(kernel.family, 0, evidence.neighbour, candidate.predicted_us() * error_of(evidence),
            [&] { return candidate; });
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument) throw;
    }
  }

  /// Returns whether any point fits.
  bool explore(const Evidence& evidence, unsigned freedom, Reach reach) {
    const TimedKernel& kernel = *evidence.kernel;
    const kernels::OwnFamily* family = family_of(kernel);
    if (family == nullptr) return false;
    const auto [facts, is_new] = facts_.try_emplace(family);
    if (is_new) facts->second = family->facts(problem_, device_);

    kernels::Values pinned = kernels::parse_config(kernel.compiled);
    if ((freedom & kWidth) != 0) pinned.erase(std::string(family->space.compiled().back()));
    if ((freedom & kLaunch) == 0) pinned.merge(kernels::parse_config(kernel.chosen));
    const double penalty = ((freedom & kWidth) != 0 ? kUnmeasuredPenalty : 1) *
                           ((freedom & kLaunch) != 0 ? kOtherLaunchPenalty : 1) *
                           (reach == Reach::kPreferred ? 1 : kUnpreferredPenalty);
    const double unmeasured_error = std::cbrt(std::pow(error_of(evidence), 2) * optimism_) * kUnmeasuredPenalty;
    bool fits = false;
    const auto visit = [&](const kernels::Point& point) {
      fits = true;
      const uint64_t cubin = cubin_at(*family, point);
      const Evidence* own = evidence_for(kernel.family, cubin);
      const double score = family->predict_us(point) * penalty * (own != nullptr ? error_of(*own) : unmeasured_error) *
                           (own != nullptr && own->is_compiled ? 1 : kCompilePenalty);
      offer(kernel.family, cubin, evidence.neighbour, score, [&] { return kernels::candidate_at(*family, point); });
    };
    try {
      if (!kernel.moved.empty()) {
        kernels::Values with_knobs = kernels::parse_config(kernel.moved);
        with_knobs.insert(pinned.begin(), pinned.end());
        family->space.walk(facts->second, with_knobs, reach, visit);
      }
      if (!fits || (freedom & kLaunch) != 0) family->space.walk(facts->second, pinned, reach, visit);
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument) throw;  // Else the kernel has a parameter that is gone.
    }
    return fits;
  }

  template <class Make>
  void offer(std::string_view family, uint64_t cubin, size_t neighbour, double score, const Make& make) {
    constexpr double kWorstFallback = 1.15;
    if (score > kWorstFallback * best_score_) return;
    best_score_ = std::min(best_score_, score);
    const auto [entry, is_new] = found_.try_emplace({family, cubin});
    if (is_new || score < entry->second.score) entry->second = {make(), neighbour, score};
  }

  const v1::Problem& problem_;
  const v1::Device& device_;
  double expected_score_ = 0;  ///< In the units of a score.
  double optimism_ = 1;
  std::vector<Evidence> evidence_;  ///< The winners first.
  std::span<const Evidence> followed_;
  std::map<const kernels::OwnFamily*, kernels::Values> facts_;
  std::map<std::pair<std::string_view, uint64_t>, Suggestion> found_;
  double best_score_ = HUGE_VAL;
};

}  // namespace

bool is_surrounded(std::span<const Neighbour> neighbours) {
  return neighbours.size() > 1 && neighbours.back().distance <= kSurroundedWithin;
}

std::vector<Suggestion> suggest_kernels(const v1::Problem& problem, const v1::Device& device,
                                        std::span<const Neighbour> neighbours,
                                        const std::function<double()>& first_choice_us) {
  if (neighbours.empty()) return {};
  Ranking ranking(problem, device, neighbours);
  if (is_surrounded(neighbours)) {
    ranking.score_best_kernels(kKernelsAmongMany);
    if (ranking.shortfall() > kShortfallAmongMany) ranking.vary_widths(1, /*with_launch=*/false);
    if (ranking.shortfall() <= kShortfallAmongMany * kShortfallAmongMany) return std::move(ranking).best();
  }
  ranking.score_best_kernels(SIZE_MAX);
  ranking.vary_launch_parameters();
  if (ranking.shortfall() > 1) ranking.vary_widths(kShapesAmongFew, /*with_launch=*/true);
  const bool disappoints = ranking.shortfall() > kShortfallAmongFew || neighbours.front().distance > kFar;
  if (disappoints && ranking.loses_to(first_choice_us())) return {};
  return std::move(ranking).best();
}

}  // namespace warptune::server
