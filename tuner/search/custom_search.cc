#include "tuner/search/custom_search.h"

#include <algorithm>
#include <set>
#include <thread>

#include "core/base/fail.h"
#include "core/spec/definition.h"
#include "kernels/catalog/catalog.h"
#include "kernels/ops/custom/custom.h"
#include "tuner/search/contest.h"
#include "tuner/search/election.h"
#include "tuner/search/statistics.h"
#include "tuner/search/strategy/strategy.h"

namespace warptune::tuner {
namespace {

using kernels::custom::Choice;
using kernels::custom::ConfigSpace;

/// So many failures, with no success, end a search that is past its budget, or in which they all have one reason.
constexpr int kHopelessFailures = 32;

/// An election is held afresh in each search, so those that an earlier one went against get another chance.
bool is_settled(const v1::Trial& trial, const v1::Problem& problem) {
  return trial.failure().kind() != v1::Failure::KIND_WRONG ||
         spec::reference_kind_of(problem.custom().definition()) != "majority";
}

/// It starts from the hints, or else from the default, and has been told all else that is known.
std::unique_ptr<strategy::Strategy> strategy_for(const v1::Problem& problem, const ConfigSpace& space,
                                                 const SearchOptions& options, bool offers_hints) {
  strategy::Space plain{
      .allows = [&space](const Choice& choice) { return space.broken_constraint(choice) == nullptr; }};
  for (const std::vector<spec::Value>& values : space.values()) {
    strategy::Axis& axis = plain.axes.emplace_back();
    std::set<double> distinct;
    for (const spec::Value& value : values) distinct.insert(value.is_number() ? value.real() : 0);
    axis.is_numeric = distinct.size() == values.size() && std::ranges::all_of(values, &spec::Value::is_number);
    for (const spec::Value& value : values)
      axis.values.push_back(axis.is_numeric ? value.real() : static_cast<double>(axis.values.size()));
  }
  strategy::Options settings{.seed = options.seed, .trials = options.trials};
  for (const v1::Candidate& hint : options.hints) {
    if (const auto choice = space.find(hint.config()); choice && offers_hints) settings.hints.push_back(*choice);
  }
  const std::set<Choice> again(settings.hints.begin(), settings.hints.end());
  if (const auto choice = space.find(""); choice && settings.hints.empty() && options.strategy != Strategy::kRandom)
    settings.hints.push_back(*choice);

  const char* name = options.strategy == Strategy::kGuided   ? "guided"
                     : options.strategy == Strategy::kRandom ? "random"
                                                             : "exhaustive";
  auto chosen = strategy::make_strategy(name, std::move(plain), std::move(settings));
  for (const v1::Trial& trial : options.known) {
    if (!is_settled(trial, problem)) continue;
    const std::optional<Choice> choice = space.find(trial.candidate().config());
    // A parameter that has been added since makes it another kernel.
    if (!choice || again.contains(*choice) || space.candidate(*choice).config() != trial.candidate().config()) continue;
    chosen->tell(*choice, trial.has_timing() ? std::optional(trial.timing().median_us()) : std::nullopt);
  }
  return chosen;
}

class CustomSearch {
 public:
  CustomSearch(const v1::Problem& problem, const SearchOptions& options, Bench& bench, jit::Compiler& compiler)
      : problem_(problem),
        options_(options),
        bench_(bench),
        compiler_(compiler),
        space_(problem, bench.device()),
        contest_(problem, options, bench, compiler),
        reference_(spec::reference_kind_of(problem.custom().definition())) {}

  SearchOutcome run() {
    if (options_.only) {
      waiting_.push_back(contest_.enter(problem_, *options_.only));
    } else {
      strategy_ = strategy_for(problem_, space_, options_, true);
      enter_more();
      if (waiting_.empty()) std::ignore = space_.complete("");  // It throws, with the constraint that none satisfies.
    }
    Contestant* const earlier = enter_earlier();
    const std::optional<v1::Candidate> built_in = built_in_rival();
    const Offer offer = bench_.open(problem_);
    if (reference_ == "kernel") adopt_reference_kernel();
    // Its outputs are what the author means to keep.
    if (earlier != nullptr) try_out(*earlier);
    explore();
    // A configuration that is benched must agree with the earlier revision, whatever a majority would say.
    const std::string no_majority = options_.only ? "" : election_.conclude();
    Field others = rivals(built_in, offer);
    if (earlier != nullptr && earlier->is_standing()) others.push_back(earlier);
    SearchOutcome outcome = finish(others, earlier);
    outcome.common_failure = no_majority;
    return outcome;
  }

 private:
  void adopt_reference_kernel() {
    Contestant& reference =
        reference_kernel_.emplace(kernels::custom::reference_plan(problem_, bench_.device()), compiler_);
    reference.collect_cubins();
    if (reference.trial.has_failure())
      fail(Code::kInvalidArgument, "the reference kernel does not compile: {}", reference.trial.failure().reason());
    try {
      bench_.adopt(reference.entrant);
    } catch (const CandidateFailure& failure) {
      fail(Code::kInvalidArgument, "the reference kernel failed: {}", failure.what());
    }
  }

  Contestant* enter_earlier() {
    if (!options_.against) return nullptr;
    v1::Candidate candidate = options_.against->second;
    candidate.set_family(fmt::format("{}@{}", candidate.family(), options_.against->first.custom().revision()));
    return contest_.enter(options_.against->first, candidate);
  }

  std::optional<v1::Candidate> built_in_rival() {
    if (!problem_.custom().has_computes() || options_.rival) return options_.rival;
    constexpr std::chrono::duration<double> kLongest{10};
    const SearchOptions options{.budget = std::min(options_.budget / 3, kLongest),
                                .races_libraries = false,
                                .audits = false,
                                .stop = options_.stop};
    const v1::Result result = search(problem_.custom().computes(), options, bench_, compiler_).result;
    return result.has_own() ? std::optional(result.own().candidate()) : std::nullopt;
  }

  [[nodiscard]] bool is_hopeless() const {
    return std::ranges::none_of(tried_, &Contestant::is_standing) && std::ssize(tried_) >= kHopelessFailures &&
           (reasons_.size() == 1 || contest_.elapsed() > options_.budget);
  }

  /// The more that compile at once, the less each choice has learnt from those before it.
  void enter_more() {
    const size_t cores = std::clamp<size_t>(std::thread::hardware_concurrency(), 8, 16);
    const bool is_short =
        options_.trials > 0 && options_.trials < space_.size() && options_.strategy == Strategy::kGuided;
    const size_t ahead = is_short ? std::clamp<size_t>(options_.trials / 8, 2, cores) : cores;
    while (strategy_ && waiting_.size() < ahead && !contest_.is_out_of_time() && !is_hopeless() &&
           (options_.trials == 0 || std::ssize(choices_) < options_.trials)) {
      const std::optional<Choice> choice = strategy_->ask();
      if (!choice) return;
      waiting_.push_back(contest_.enter(problem_, space_.candidate(*choice)));
      choices_[waiting_.back()] = *choice;
    }
  }

  /// The configurations that stand, fastest first.
  [[nodiscard]] Field passed() const {
    Field field;
    std::ranges::copy_if(tried_, std::back_inserter(field), &Contestant::is_standing);
    std::ranges::stable_sort(field, {}, &Contestant::latest_us);
    return field;
  }

  /// Those that passed an earlier search and are not tried again vote through the first of them that is.
  int votes_of(const Contestant& contestant) {
    int others = 0;
    bool has_passed = false;
    for (const v1::Trial& trial : options_.known) {
      const std::string identity = identity_of(trial.candidate());
      if (!trial.has_timing()) continue;
      has_passed |= identity == identity_of(contestant.entrant.candidate);
      others += std::ranges::count(options_.hints, identity, identity_of) == 0 ? 1 : 0;
    }
    return has_passed && !std::exchange(has_counted_known_, true) ? 1 + others : 1;
  }

  void try_out(Contestant& contestant) {
    if (reference_ != "majority") return contest_.try_out(contestant);
    election_.admit(contestant, votes_of(contestant));
    if (!options_.only) election_.recount_now_and_then();
  }

  /// A compile that is under way when the budget ends is not thrown away: it may have taken a minute.
  void explore() {
    while (!waiting_.empty() && !options_.stop.stop_requested()) {
      Contestant* next = Contest::take_compiled(waiting_);
      if (next == nullptr) continue;
      try_out(*tried_.emplace_back(next));
      if (!next->is_standing()) reasons_.insert(next->trial.failure().reason());
      if (strategy_)
        strategy_->tell(choices_.at(next), next->is_standing() ? std::optional(next->latest_us) : std::nullopt);
      enter_more();
    }
  }

  /// The best built-in kernel and the library's best.
  Field rivals(const std::optional<v1::Candidate>& built_in, const Offer& offer) {
    if (passed().empty()) return {};
    std::vector<v1::Candidate> candidates = offer.candidates;
    if (built_in) candidates.push_back(*built_in);
    Field best;
    for (const v1::Candidate& candidate : candidates) {
      Contestant* rival = contest_.enter(problem_.custom().computes(), candidate);
      if (rival == nullptr || options_.stop.stop_requested()) continue;
      contest_.try_out(*rival);
      if (rival->is_standing() && !rival->is_library()) best.push_back(rival);
    }
    if (const Field libraries = contest_.race(contest_.standing(true), 3, 5); !libraries.empty())
      best.push_back(libraries.front());
    return best;
  }

  /// If a finalist fails, the next best get their turn.
  Field finalists(Field others) {
    std::erase_if(others, [](const Contestant* each) { return !each->is_standing(); });
    Field field =
        options_.objective == v1::OBJECTIVE_ENERGY ? contest_.least_hungry(passed(), 2) : contest_.race(passed(), 6, 7);
    field.resize(std::min<size_t>(field.size(), 2));
    field = contest_.with_incumbents(field);
    field.insert(field.end(), others.begin(), others.end());
    const Field finished = contest_.run_final(field);
    if (finished.size() < field.size()) return finalists(others);
    const auto winner = std::ranges::find_first_of(finished, tried_);
    if (winner == finished.end() || passes_audit(**winner)) return finished;
    return options_.stop.stop_requested() ? Field() : finalists(others);
  }

  bool passes_audit(Contestant& winner) {
    Field ranking = passed();
    ranking.insert(ranking.begin(), &winner);
    return contest_.audit_first(ranking, [&](const Contestant& audited) {
      return reference_kernel_ ? std::vector<const Entrant*>{&reference_kernel_->entrant}
                               : election_.judges_of(audited);
    });
  }

  SearchOutcome finish(const Field& others, const Contestant* earlier) {
    Field own = finalists(others);
    std::erase_if(own, [&](Contestant* each) { return std::ranges::count(others, each) > 0; });
    SearchOutcome outcome = contest_.outcome(own);
    v1::Result& result = outcome.result;
    result.set_reference(reference_);
    // The others' trials belong to another problem or revision.
    std::erase_if(outcome.trials,
                  [](const v1::Trial& trial) { return trial.candidate().family() != kernels::custom::kFamily; });
    result.set_tried(static_cast<int>(outcome.trials.size()));
    result.set_failed(static_cast<int>(std::ranges::count_if(outcome.trials, &v1::Trial::has_failure)));
    if (own.empty()) return outcome;
    *result.mutable_own() = own.front()->timed_trial();
    for (const Contestant* other : others) {
      if (other != earlier && other->is_standing()) *result.add_rivals() = other->timed_trial();
    }
    if (earlier != nullptr) *result.mutable_against() = compared(*earlier, *own.front());
    return outcome;
  }

  static v1::Comparison compared(const Contestant& earlier, const Contestant& now) {
    v1::Comparison comparison;
    *comparison.mutable_earlier() = earlier.timed_trial();
    if (!earlier.is_standing()) return comparison;
    std::vector<double> ratios(std::min(earlier.samples.size(), now.samples.size()));
    for (size_t round = 0; round < ratios.size(); ++round) ratios[round] = earlier.samples[round] / now.samples[round];
    const v1::Timing ranks = timing_of(ratios);
    comparison.set_speedup(ranks.median_us());
    comparison.set_low(ranks.low_us());
    comparison.set_high(ranks.high_us());
    return comparison;
  }

  const v1::Problem& problem_;
  const SearchOptions& options_;
  Bench& bench_;
  jit::Compiler& compiler_;
  const ConfigSpace space_;
  Contest contest_;
  const std::string reference_;
  std::unique_ptr<strategy::Strategy> strategy_;
  std::map<const Contestant*, Choice> choices_;
  Field waiting_;
  Field tried_;
  Election election_{contest_, bench_};
  std::optional<Contestant> reference_kernel_;
  bool has_counted_known_ = false;
  std::set<std::string> reasons_;
};

}  // namespace

SearchOutcome search_custom(const v1::Problem& problem, const SearchOptions& options, Bench& bench,
                            jit::Compiler& compiler) {
  return CustomSearch(problem, options, bench, compiler).run();
}

bool has_nothing_new(const v1::Problem& problem, const v1::Device& device, const SearchOptions& options) {
  const ConfigSpace space(problem, device);
  return !options.known.empty() && !strategy_for(problem, space, options, false)->ask();
}

std::vector<v1::Candidate> first_configurations(const v1::Problem& problem, const v1::Device& device, int count) {
  const ConfigSpace space(problem, device);
  const auto chosen = strategy_for(
      problem, space, {.strategy = Strategy::kRandom, .hints = {space.candidate(space.complete(""))}}, true);
  std::vector<v1::Candidate> candidates;
  for (std::optional<Choice> choice; std::ssize(candidates) < count && (choice = chosen->ask());)
    candidates.push_back(space.candidate(*choice));
  return candidates;
}

}  // namespace warptune::tuner
