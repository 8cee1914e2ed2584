#include "tuner/search/search.h"

#include <algorithm>
#include <random>

#include "core/base/fail.h"
#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "kernels/ops/custom/custom.h"
#include "kernels/ops/pair/unfused.h"
#include "tuner/search/contest.h"
#include "tuner/search/custom_search.h"

namespace warptune::tuner {
namespace {

// A guided search starts from this many cubins, in this many configurations each, and climbs from the best few.
constexpr int kSeedCubins = 20;
constexpr int kSeedVariants = 3;
constexpr size_t kClimbs = 3;
constexpr int kRacersPerCubin = 2;
constexpr int kLongestClimb = 4;
/// A start this much slower than the best is not climbed from.
constexpr double kHopelessStart = 1.08;
/// A step must gain this much for the climb to go on.
constexpr double kRealGain = 1.003;
/// An exhaustive search keeps this many candidates compiling ahead.
constexpr size_t kBatch = 256;

std::vector<v1::Candidate> seeds_of(const v1::Problem& problem, const v1::Device& device) {
  return kernels::diverse_candidates(problem, device, kSeedCubins, kSeedVariants);
}

/// Those of `candidates` that today's kernels can run on this problem, with today's parameters and predictions.
std::vector<v1::Candidate> still_fitting(const v1::Problem& problem, const v1::Device& device,
                                         const std::vector<v1::Candidate>& candidates) {
  std::vector<v1::Candidate> fitting;
  for (const v1::Candidate& candidate : candidates) {
    try {
      fitting.push_back(kernels::is_library(candidate.family())
                            ? candidate
                            : kernels::complete(problem, device, candidate.family(), candidate.config()));
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument) throw;
    }
  }
  return fitting;
}

class Search {
 public:
  Search(const v1::Problem& problem, const SearchOptions& options, Bench& bench, jit::Compiler& compiler)
      : problem_(problem),
        options_(options),
        bench_(bench),
        compiler_(compiler),
        contest_(problem, options, bench, compiler) {}

  SearchOutcome run() {
    const Offer offer = bench_.open(problem_);
    std::vector<v1::Candidate> first = still_fitting(problem_, bench_.device(), offer.candidates);
    if (!options_.races_libraries)
      std::erase_if(first, [](const v1::Candidate& each) { return kernels::is_library(each.family()); });
    Field leaders;
    if (options_.only) {
      std::erase_if(first, [](const v1::Candidate& each) { return !kernels::is_library(each.family()); });
      first.push_back(*options_.only);
      contest_.screen(first);
    } else if (offer.closed) {
      contest_.screen(first);
    } else {
      if (const std::optional<v1::Candidate> two = tuned_launches()) first.push_back(*two);
      std::ranges::copy(still_fitting(problem_, bench_.device(), options_.hints), std::back_inserter(first));
      if (options_.strategy != Strategy::kRandom)
        std::ranges::copy(seeds_of(problem_, bench_.device()), std::back_inserter(first));
      contest_.screen(first);
      walk_the_rest();
      leaders = climb_from_the_best();
    }
    return finish(leaders);
  }

 private:
  /// For a pair of products, the winners of a search for each, which takes a third of the budget. The last third
  /// is left for the fused kernels, even if those overran theirs.
  std::optional<v1::Candidate> tuned_launches() {
    const auto products = kernels::unfused::products_of(problem_);
    if (!products) return std::nullopt;
    const SearchOptions options{
        .budget = options_.budget / 3, .races_libraries = false, .audits = false, .stop = options_.stop};
    const v1::Result first = search(products->front(), options, bench_, compiler_).result;
    const v1::Result second = search(products->back(), options, bench_, compiler_).result;
    bench_.open(problem_);
    contest_.leave_time(options.budget);
    if (!first.has_own() || !second.has_own()) return std::nullopt;
    return kernels::unfused::join(problem_, {first.own().candidate(), second.own().candidate()});
  }

  /// A guided search does so only until one passes.
  void walk_the_rest() {
    const auto goes_on = [&] {
      return !contest_.is_out_of_time() && (options_.strategy != Strategy::kGuided || contest_.standing(false).empty());
    };
    if (!goes_on()) return;
    std::vector<v1::Candidate> all = kernels::candidates(problem_, bench_.device());
    if (options_.strategy == Strategy::kRandom) std::ranges::shuffle(all, std::mt19937_64(options_.seed));
    const size_t count = options_.strategy != Strategy::kGuided ? all.size() : std::min(all.size(), kBatch);
    for (size_t next = 0; next < count && goes_on(); next += kBatch) {
      contest_.screen(std::span(all).subspan(next, std::min(kBatch, count - next)));
    }
  }

  /// Returns the ends of the climbs.
  Field climb_from_the_best() {
    // The variants of the first few cubins must not crowd out one that gains more from its climb.
    Field field;
    for (Contestant* contestant : contest_.standing(false)) {
      const auto is_alike = [&](const Contestant* other) { return other->shares_cubins_with(*contestant); };
      if (std::ranges::count_if(field, is_alike) < kRacersPerCubin) field.push_back(contestant);
    }
    field = contest_.race(field, 10, 4);
    Field starts;
    for (Contestant* contestant : field) {
      const auto is_alike = [&](const Contestant* start) { return start->shares_cubins_with(*contestant); };
      if (starts.size() < kClimbs && contestant->latest_us < kHopelessStart * field.front()->latest_us &&
          std::ranges::none_of(starts, is_alike)) {
        starts.push_back(contestant);
      }
    }
    for (Contestant*& start : starts) start = climb(start);
    return starts;
  }

  Contestant* climb(Contestant* here) {
    for (int step = 0; step < kLongestClimb && !contest_.is_out_of_time(); ++step) {
      Field field = contest_.screen(kernels::neighbours(problem_, bench_.device(), here->entrant.candidate));
      field.insert(field.begin(), here);
      field = contest_.race(field, 5, 4);
      if (field.empty()) break;
      const bool gained = !here->is_standing() || field.front()->latest_us * kRealGain < here->latest_us;
      here = field.front();
      if (!gained) break;
    }
    return here;
  }

  /// The two best own kernels and the library's best, timed afresh. If they fail there, the next best get their turn.
  Field finalists(Field leaders) {
    std::erase_if(leaders, [](const Contestant* each) { return !each->is_standing(); });
    for (Contestant* contestant : contest_.standing(false)) {
      if (std::ranges::count(leaders, contestant) == 0) leaders.push_back(contestant);
    }
    const bool by_energy = options_.objective == v1::OBJECTIVE_ENERGY;
    Field library = contest_.race(contest_.standing(true), 3, 5);
    if (by_energy) library = contest_.least_hungry(library, 1);
    Field own = by_energy ? contest_.least_hungry(contest_.standing(false), 2) : contest_.race(leaders, 5, 7);
    own.resize(std::min<size_t>(own.size(), 2));
    library.resize(std::min<size_t>(library.size(), 1));
    own.insert(own.end(), library.begin(), library.end());
    own = contest_.with_incumbents(own);
    const Field finished = contest_.run_final(own);
    if (finished.size() == own.size() && pass_audits(finished)) return finished;
    return finished.size() == own.size() && options_.stop.stop_requested() ? Field() : finalists({});
  }

  /// Audits what a lookup may serve: the best own kernel, and a library that beats it.
  bool pass_audits(const Field& order) {
    const auto own = std::ranges::find(order, false, &Contestant::is_library);
    const auto library = std::ranges::find(order, true, &Contestant::is_library);
    const auto passes = [&](Contestant* best) {
      Field ranking = contest_.standing(best->is_library());
      ranking.insert(ranking.begin(), best);
      return contest_.audit_first(ranking);
    };
    if (own != order.end() && !passes(*own)) return false;
    if (library == order.end()) return true;
    const bool loses = own < library && (*own)->latest_us < (*library)->latest_us;
    return loses || passes(*library);
  }

  SearchOutcome finish(const Field& leaders) {
    const Field order = finalists(leaders);
    SearchOutcome outcome = contest_.outcome(order);
    for (const Contestant* contestant : order) {
      v1::Trial& best = contestant->is_library() ? *outcome.result.mutable_library() : *outcome.result.mutable_own();
      if (!best.has_timing()) best = contestant->timed_trial();
    }
    return outcome;
  }

  const v1::Problem& problem_;
  const SearchOptions& options_;
  Bench& bench_;
  jit::Compiler& compiler_;
  Contest contest_;
};

}  // namespace

Strategy parse_strategy(std::string_view name) {
  if (name.empty() || name == "guided") return Strategy::kGuided;
  if (name == "exhaustive") return Strategy::kExhaustive;
  if (name == "random") return Strategy::kRandom;
  fail(Code::kInvalidArgument, "unknown strategy '{}'; use guided, random or exhaustive", name);
}

SearchOutcome search(const v1::Problem& problem, const SearchOptions& options, Bench& bench, jit::Compiler& compiler) {
  if (problem.has_custom()) return search_custom(problem, options, bench, compiler);
  return Search(problem, options, bench, compiler).run();
}

std::string compiler_for(const v1::Problem& problem) {
  return jit::compiler_version(problem.has_custom() ? kernels::custom::toolchain_of(problem.custom().definition())
                                                    : jit::Toolchain::kOwn);
}

void compile_ahead(const v1::Problem& problem, const v1::Device& device, jit::Compiler& compiler,
                   const std::stop_token& stop) {
  if (problem.has_custom()) return;  // What its search starts with depends on the results before it.
  for (const v1::Candidate& candidate : kernels::diverse_candidates(problem, device, kSeedCubins, 1)) {
    for (const jit::Source& source : kernels::make_plan(problem, device, candidate).sources) {
      compiler.request(source, jit::Urgency::kAhead, stop);
    }
  }
}

std::vector<v1::Trial> compile_only(const v1::Problem& problem, const v1::Device& device, jit::Compiler& compiler,
                                    int count) {
  std::vector<Contestant> contestants;
  for (const v1::Candidate& candidate : problem.has_custom() ? first_configurations(problem, device, count)
                                                             : kernels::diverse_candidates(problem, device, count, 1)) {
    contestants.emplace_back(problem, device, candidate, compiler, jit::Urgency::kNeeded, std::stop_token());
  }
  std::vector<v1::Trial> trials;
  for (Contestant& contestant : contestants) {
    contestant.collect_cubins();
    trials.push_back(contestant.trial);
  }
  return trials;
}

}  // namespace warptune::tuner
