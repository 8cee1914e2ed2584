// The driver of every search: open the problem, explore, race the finalists, audit, and report.
#include "tuner/search/search.h"

#include <algorithm>

#include "kernels/catalog/catalog.h"
#include "tuner/search/method.h"
#include "tuner/search/statistics.h"

namespace warptune::tuner {
namespace {

/// Appends those of `more` that have passed and are not in the list.
void append_passed(TrialList& trials, const TrialList& more) {
  std::ranges::copy_if(more, std::back_inserter(trials),
                       [&](TrialState* each) { return each->has_passed() && std::ranges::count(trials, each) == 0; });
}

/// The two best own kernels, the best library, the stored winners and the baselines.
TrialList choose_finalists(TrialRunner& runner, const TrialList& favourites, const TrialList& baselines) {
  const size_t semifinalists = method_for(runner.problem).semifinalists;
  TrialList own;
  append_passed(own, favourites);
  append_passed(own, first_of(runner.passed(TrialRole::kOwn), semifinalists));
  TrialList libraries = runner.race(runner.passed(TrialRole::kLibrary), 3, 5);
  if (runner.options.objective == v1::OBJECTIVE_ENERGY) {
    libraries = runner.lowest_energy(libraries, 1);
    own = runner.lowest_energy(runner.passed(TrialRole::kOwn), 2);
  } else {
    own = runner.race(own, semifinalists, 7);
  }
  TrialList finalists = first_of(own, 2);
  append_passed(finalists, first_of(libraries, 1));
  finalists = runner.with_incumbents(finalists);
  append_passed(finalists, baselines);
  return finalists;
}

/// Audits what a lookup may serve: the best own kernel, and a library that beats it.
bool pass_audits(TrialRunner& runner, const TrialList& order) {
  const auto own = std::ranges::find(order, TrialRole::kOwn, &TrialState::role);
  const auto library = std::ranges::find(order, TrialRole::kLibrary, &TrialState::role);
  if (own != order.end() && !runner.audit(**own)) return false;
  if (library == order.end()) return true;
  const bool loses = own < library && (*own)->latest_us < (*library)->latest_us;
  return loses || runner.audit(**library);
}

/// The finalists, best first. If one fails in the final or in its audit, the final is run again with the next best.
TrialList decide(TrialRunner& runner, const TrialList& favourites, const TrialList& baselines) {
  const TrialList finalists = choose_finalists(runner, favourites, baselines);
  TrialList order = runner.run_final(finalists);
  if (order.size() < finalists.size()) return decide(runner, {}, baselines);
  if (pass_audits(runner, order)) return order;
  return runner.options.stop.stop_requested() ? TrialList() : decide(runner, {}, baselines);
}

/// The speed-up comes from the ratios of samples of the same round, so that drift cancels.
v1::Comparison compare_revisions(const TrialState& earlier, const v1::Timing& winner) {
  v1::Comparison comparison;
  *comparison.mutable_earlier() = earlier.timed_record();
  if (!earlier.has_passed()) return comparison;
  std::vector<double> ratios(std::min<size_t>(earlier.samples.size(), winner.samples_us_size()));
  for (int round = 0; round < std::ssize(ratios); ++round)
    ratios[round] = earlier.samples[round] / winner.samples_us(round);
  const v1::Timing ranks = timing_of(ratios);
  comparison.set_speedup(ranks.median_us());
  comparison.set_low(ranks.low_us());
  comparison.set_high(ranks.high_us());
  return comparison;
}

void report_baselines(const TrialList& baselines, v1::Result& result) {
  for (const TrialState* baseline : baselines) {
    if (baseline->role == TrialRole::kEarlierRevision) {
      *result.mutable_against() = compare_revisions(*baseline, result.own().timing());
    } else if (baseline->has_passed()) {
      *result.add_rivals() = baseline->timed_record();
    }
  }
}

}  // namespace

const SearchMethod& method_for(const v1::Problem& problem) {
  return problem.has_custom() ? kCustomSearch : kBuiltInSearch;
}

SearchOutcome search(const v1::Problem& problem, const SearchOptions& options, Bench& bench, jit::Compiler& compiler) {
  TrialRunner runner(problem, options, bench, compiler);
  const std::unique_ptr<Proposer> proposer = method_for(problem).make_proposer(runner);
  const BenchCandidates offer = bench.open(problem);
  const std::unique_ptr<Oracle> oracle = method_for(problem).make_oracle(runner);
  runner.judge_by(*oracle);

  const TrialList favourites = proposer->explore(offer);
  const std::string common_failure = oracle->conclude();
  const TrialList baselines = proposer->baselines(offer);
  TrialList order = decide(runner, favourites, baselines);

  std::erase_if(order, std::not_fn(&TrialState::can_win));
  SearchOutcome outcome = runner.outcome(order);
  outcome.common_failure = common_failure;
  if (outcome.result.has_own()) report_baselines(baselines, outcome.result);
  return outcome;
}

std::string compiler_for(const v1::Problem& problem) {
  return jit::compiler_version(method_for(problem).toolchain(problem));
}

void compile_ahead(const v1::Problem& problem, const v1::Device& device, jit::Compiler& compiler,
                   const std::stop_token& stop) {
  const SearchMethod& method = method_for(problem);
  if (method.compiled_ahead == 0) return;
  for (const v1::Candidate& candidate : method.first_candidates(problem, device, method.compiled_ahead)) {
    for (const jit::Source& source : kernels::make_plan(problem, device, candidate).sources) {
      compiler.request(source, jit::Urgency::kAhead, stop);
    }
  }
}

std::vector<v1::Trial> compile_only(const v1::Problem& problem, const v1::Device& device, jit::Compiler& compiler,
                                    int count) {
  std::vector<TrialState> trials;
  for (const v1::Candidate& candidate : method_for(problem).first_candidates(problem, device, count))
    trials.emplace_back().start(problem, device, candidate, compiler);
  std::vector<v1::Trial> records;
  for (TrialState& trial : trials) {
    trial.collect_cubins();
    records.push_back(trial.record);
  }
  return records;
}

}  // namespace warptune::tuner
