// Proposes built-in kernels: the cost model's best, then hill climbing from the fastest of those.
#include <algorithm>
#include <random>

#include "kernels/catalog/catalog.h"
#include "kernels/catalog/unfused.h"
#include "tuner/search/method.h"

namespace warptune::tuner {
namespace {

// A guided search starts from this many cubins, in this many configurations each, and climbs from the best few.
constexpr int kSeedCubins = 20;
constexpr int kSeedVariants = 3;
/// So many of those cubins may be tried past the budget. A slow kernel is often the first to compile.
constexpr int kLateCubins = 3;
constexpr size_t kClimbs = 3;
constexpr int kRacersPerCubin = 2;
constexpr int kLongestClimb = 4;
/// No climb starts from a candidate that is this much slower than the best.
constexpr double kHopelessStart = 1.08;
/// A step must gain this much for the climb to go on.
constexpr double kRealGain = 1.003;
/// An exhaustive search keeps this many candidates compiling ahead.
constexpr size_t kBatch = 256;

/// The cost model may be wrong about a whole family, so each family that fits has a seed.
std::vector<v1::Candidate> seeds_of(const v1::Problem& problem, const v1::Device& device) {
  std::vector<v1::Candidate> seeds = kernels::diverse_candidates(problem, device, kSeedCubins, kSeedVariants);
  for (const v1::Candidate& best : kernels::best_of_each_family(problem, device)) {
    if (std::ranges::count(seeds, best.family(), &v1::Candidate::family) == 0) seeds.push_back(best);
  }
  return seeds;
}

class CostModelProposer final : public Proposer {
 public:
  explicit CostModelProposer(TrialRunner& runner) : runner_(runner) {}

  TrialList explore(const BenchCandidates& offer) override {
    std::vector<v1::Candidate> first = still_fitting(offer.candidates);
    std::erase_if(first, [&](const v1::Candidate& each) {
      return kernels::is_library(each.family()) ? !options_.races_libraries : options_.only.has_value();
    });
    if (options_.only) first.push_back(*options_.only);
    if (options_.only || offer.closed) {
      runner_.screen(first);
      return {};
    }
    if (const std::optional<v1::Candidate> unfused = tune_unfused()) first.push_back(*unfused);
    std::ranges::copy(still_fitting(options_.hints), std::back_inserter(first));
    const bool has_seeds = options_.strategy != Strategy::kRandom;
    if (has_seeds) std::ranges::copy(seeds_of(problem_, device_), std::back_inserter(first));
    runner_.screen(first);
    if (has_seeds && runner_.is_out_of_time())
      runner_.try_promising(kernels::diverse_candidates(problem_, device_, kLateCubins, 1));
    screen_the_rest();
    return climb_from_the_best();
  }

 private:
  /// Those of `candidates` that this build can run on the problem, with this build's parameters and predictions.
  [[nodiscard]] std::vector<v1::Candidate> still_fitting(const std::vector<v1::Candidate>& candidates) const {
    std::vector<v1::Candidate> fitting;
    for (const v1::Candidate& candidate : candidates) {
      try {
        fitting.push_back(kernels::complete(problem_, device_, candidate));
      } catch (const Error& error) {
        if (error.code() != Code::kInvalidArgument) throw;
      }
    }
    return fitting;
  }

  /// For a pair of products, joins the winners of a search for each, which takes a third of the budget. The last third
  /// is left for the fused kernels, even if those searches overran. A mixture has none, so its searches take halves.
  std::optional<v1::Candidate> tune_unfused() {
    const auto products = kernels::unfused::products_of(problem_);
    if (!products) return std::nullopt;
    const auto share = options_.budget / (problem_.has_moe() ? 2 : 3);
    const std::optional<v1::Candidate> first = runner_.best_own_kernel(products->front(), share);
    const std::optional<v1::Candidate> second = runner_.best_own_kernel(products->back(), share);
    runner_.bench.open(problem_);
    runner_.leave_time(options_.budget / 3);
    if (!first || !second) return std::nullopt;
    return kernels::unfused::join(problem_, {*first, *second});
  }

  /// Goes through all candidates. A guided search does so only if none has passed yet, and for one batch.
  void screen_the_rest() {
    const bool is_guided = options_.strategy == Strategy::kGuided;
    if (runner_.is_out_of_time() || (is_guided && !runner_.passed(TrialRole::kOwn).empty())) return;
    std::vector<v1::Candidate> all = kernels::candidates(problem_, device_);
    if (options_.strategy == Strategy::kRandom) std::ranges::shuffle(all, std::mt19937_64(options_.seed));
    const size_t count = is_guided ? std::min(all.size(), kBatch) : all.size();
    for (size_t next = 0; next < count && !runner_.is_out_of_time(); next += kBatch) {
      runner_.screen(std::span(all).subspan(next, std::min(kBatch, count - next)));
    }
  }

  /// The trials in their order, but no more than `most` that run the same cubins.
  static TrialList limit_per_cubin(const TrialList& trials, int most) {
    TrialList kept;
    for (TrialState* trial : trials) {
      const auto is_alike = [&](const TrialState* other) { return other->shares_cubins_with(*trial); };
      if (std::ranges::count_if(kept, is_alike) < most) kept.push_back(trial);
    }
    return kept;
  }

  /// Returns the ends of the climbs.
  TrialList climb_from_the_best() {
    // The variants of the first few cubins must not crowd out one that gains more from its climb.
    const TrialList order = runner_.race(limit_per_cubin(runner_.passed(TrialRole::kOwn), kRacersPerCubin), 10, 4);
    TrialList starts = order;
    std::erase_if(starts, [&](TrialState* each) { return each->latest_us >= kHopelessStart * order[0]->latest_us; });
    starts = first_of(limit_per_cubin(starts, 1), kClimbs);
    for (TrialState*& start : starts) start = climb(start);
    return starts;
  }

  TrialState* climb(TrialState* here) {
    for (int step = 0; step < kLongestClimb && !runner_.is_out_of_time(); ++step) {
      TrialList trials = runner_.screen(kernels::neighbours(problem_, device_, here->compiled.candidate));
      trials.insert(trials.begin(), here);
      trials = runner_.race(trials, 5, 4);
      if (trials.empty()) break;
      const bool gained = !here->has_passed() || trials.front()->latest_us * kRealGain < here->latest_us;
      here = trials.front();
      if (!gained) break;
    }
    return here;
  }

  TrialRunner& runner_;
  const v1::Problem& problem_ = runner_.problem;
  const v1::Device device_ = runner_.bench.device();
  const SearchOptions& options_ = runner_.options;
};

}  // namespace

constinit const SearchMethod kBuiltInSearch = {
    .make_proposer = [](TrialRunner& runner) -> std::unique_ptr<Proposer> {
      return std::make_unique<CostModelProposer>(runner);
    },
    .make_oracle = [](TrialRunner& runner) { return std::make_unique<Oracle>(runner.bench); },
    .semifinalists = 5,
    .first_candidates = [](const v1::Problem& problem, const v1::Device& device,
                           int count) { return kernels::diverse_candidates(problem, device, count, 1); },
    .compiled_ahead = kSeedCubins,
    .toolchain = [](const v1::Problem&) { return jit::Toolchain::kOwn; },
    .planning_failure = [](const v1::Problem&, const v1::Candidate&) { return std::optional<v1::Failure::Kind>(); },
};

}  // namespace warptune::tuner
