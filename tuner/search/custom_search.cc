// Proposes the configurations of a user's own kernel, which has an optimizer in place of a cost model.
#include <algorithm>
#include <set>
#include <thread>

#include "core/base/fail.h"
#include "core/spec/definition.h"
#include "kernels/ops/custom/custom.h"
#include "tuner/search/method.h"

namespace warptune::tuner {
namespace {

using kernels::custom::Choice;
using kernels::custom::ConfigSpace;

/// So many failures, with no success, end a search that is past its budget, or in which they all have one reason.
constexpr int kHopelessFailures = 32;

/// The numbers that an optimizer sees of a space, which must outlive them. A Choice is a point of the domain.
strategy::Domain domain_of(const ConfigSpace& space) {
  return {.axes = axes_of(space.values()),
          .allows = [&space](const Choice& choice) { return space.broken_constraint(choice) == nullptr; }};
}

/// An optimizer that starts from `hints`, or else from the default, and has been told the other known trials.
std::unique_ptr<strategy::Optimizer> optimizer_for(const v1::Problem& problem, const ConfigSpace& space,
                                                   const SearchOptions& options, std::span<const v1::Candidate> hints) {
  std::vector<Choice> first;
  for (const v1::Candidate& hint : hints) {
    if (const auto choice = space.find(hint.config())) first.push_back(*choice);
  }
  const std::set<Choice> tried_again(first.begin(), first.end());
  if (const auto choice = space.find(""); choice && first.empty() && options.strategy != Strategy::kRandom)
    first.push_back(*choice);

  auto optimizer = strategy::make_optimizer(options.strategy, domain_of(space), options.seed, std::move(first));
  // Each search holds its own vote, so the configurations that an earlier vote went against get another chance.
  const bool is_by_vote = spec::reference_kind_of(problem.custom().definition()) == "majority";
  for (const v1::Trial& trial : options.known) {
    if (is_by_vote && trial.failure().kind() == v1::Failure::KIND_WRONG) continue;
    const std::optional<Choice> choice = space.find(trial.candidate().config());
    // A parameter that has been added since makes it another kernel.
    if (!choice || tried_again.contains(*choice) || space.candidate(*choice).config() != trial.candidate().config())
      continue;
    optimizer->tell(*choice, trial.has_timing() ? std::optional(trial.timing().median_us()) : std::nullopt);
  }
  return optimizer;
}

class OptimizerProposer final : public Proposer {
 public:
  explicit OptimizerProposer(TrialRunner& runner) : runner_(runner) {
    if (options_.only) {
      waiting_.push_back(runner.add(problem_, *options_.only, TrialRole::kOwn));
    } else {
      optimizer_ = optimizer_for(problem_, space_, options_, options_.hints);
      add_more();
      if (waiting_.empty()) std::ignore = space_.complete("");  // It throws, with the constraint that none satisfies.
    }
    if (options_.against) {
      auto [earlier, candidate] = *options_.against;
      candidate.set_family(fmt::format("{}@{}", candidate.family(), earlier.custom().revision()));
      earlier_ = runner.add(earlier, candidate, TrialRole::kEarlierRevision);
    }
    constexpr std::chrono::duration<double> kLongestRivalSearch{10};
    if (problem_.custom().has_computes() && !rival_)
      rival_ = runner.best_own_kernel(problem_.custom().computes(), std::min(options_.budget / 3, kLongestRivalSearch));
  }

  TrialList explore(const BenchCandidates& /*offer*/) override {
    // The earlier revision goes first, because its outputs are what the author means to keep.
    if (earlier_ != nullptr) runner_.try_out(*earlier_);
    // A compile that is under way when the budget ends is not thrown away: it may have taken a minute.
    while (!waiting_.empty() && !options_.stop.stop_requested()) {
      TrialState* next = TrialRunner::take_compiled(waiting_);
      if (next == nullptr) continue;
      runner_.try_out(*tried_.emplace_back(next));
      if (!next->has_passed()) reasons_.insert(next->record.failure().reason());
      if (optimizer_)
        optimizer_->tell(choices_.at(next), next->has_passed() ? std::optional(next->latest_us) : std::nullopt);
      add_more();
    }
    return {};
  }

  /// The best built-in kernel, the library's best, and the earlier revision.
  TrialList baselines(const BenchCandidates& offer) override {
    std::vector<v1::Candidate> candidates = offer.candidates;
    if (rival_) candidates.push_back(*rival_);
    if (ranked(tried_).empty()) candidates.clear();
    TrialList best, libraries;
    for (const v1::Candidate& candidate : candidates) {
      TrialState* rival = runner_.add(problem_.custom().computes(), candidate, TrialRole::kRival);
      if (rival == nullptr || options_.stop.stop_requested()) continue;
      runner_.try_out(*rival);
      (rival->is_library() ? libraries : best).push_back(rival);
    }
    libraries = runner_.race(ranked(libraries), 3, 5);
    if (!libraries.empty()) best.push_back(libraries.front());
    if (earlier_ != nullptr) best.push_back(earlier_);
    return best;
  }

 private:
  [[nodiscard]] bool is_hopeless() const {
    return std::ranges::none_of(tried_, &TrialState::has_passed) && std::ssize(tried_) >= kHopelessFailures &&
           (reasons_.size() == 1 || runner_.elapsed() > options_.budget);
  }

  /// Keeps a few candidates compiling. The more there are, the less each choice has learnt from those before it.
  void add_more() {
    const size_t cores = std::clamp<size_t>(std::thread::hardware_concurrency(), 8, 16);
    const bool is_short =
        options_.trials > 0 && options_.trials < space_.size() && options_.strategy == Strategy::kGuided;
    const size_t ahead = is_short ? std::clamp<size_t>(options_.trials / 8, 2, cores) : cores;
    while (optimizer_ && waiting_.size() < ahead && !runner_.is_out_of_time() && !is_hopeless() &&
           (options_.trials == 0 || std::ssize(choices_) < options_.trials)) {
      const std::optional<Choice> choice = optimizer_->ask();
      if (!choice) return;
      waiting_.push_back(runner_.add(problem_, space_.candidate(*choice), TrialRole::kOwn));
      choices_[waiting_.back()] = *choice;
    }
  }

  TrialRunner& runner_;
  const v1::Problem& problem_ = runner_.problem;
  const SearchOptions& options_ = runner_.options;
  const ConfigSpace space_{problem_, runner_.bench.device()};
  std::unique_ptr<strategy::Optimizer> optimizer_;
  std::map<const TrialState*, Choice> choices_;
  TrialList waiting_, tried_;
  std::set<std::string> reasons_;  ///< Why trials failed.
  TrialState* earlier_ = nullptr;
  std::optional<v1::Candidate> rival_ = options_.rival;
};

/// Takes the outputs of the spec's reference kernel to be right.
class ReferenceKernel final : public Oracle {
 public:
  explicit ReferenceKernel(TrialRunner& runner) : Oracle(runner.bench, "kernel") {
    kernel_.start(kernels::custom::reference_plan(runner.problem, bench_.device()), runner.compiler);
    kernel_.collect_cubins();
    if (kernel_.record.has_failure())
      fail(Code::kInvalidArgument, "the reference kernel does not compile: {}", kernel_.record.failure().reason());
    if (!kernel_.attempt([&] { bench_.adopt(kernel_.compiled); }))
      fail(Code::kInvalidArgument, "the reference kernel failed: {}", kernel_.record.failure().reason());
  }

  [[nodiscard]] std::vector<const CompiledCandidate*> judges_of(const TrialState& /*trial*/) const override {
    return {&kernel_.compiled};
  }

 private:
  TrialState kernel_;
};

std::unique_ptr<Oracle> make_custom_oracle(TrialRunner& runner) {
  const std::string kind = spec::reference_kind_of(runner.problem.custom().definition());
  if (kind == "majority") return make_majority_vote(runner);
  if (kind == "kernel") return std::make_unique<ReferenceKernel>(runner);
  return std::make_unique<Oracle>(runner.bench, kind);
}

/// The default configuration, then others at random.
std::vector<v1::Candidate> first_configurations(const v1::Problem& problem, const v1::Device& device, int count) {
  const ConfigSpace space(problem, device);
  const auto optimizer = strategy::make_optimizer(Strategy::kRandom, domain_of(space), 0, {space.complete("")});
  std::vector<v1::Candidate> candidates;
  for (std::optional<Choice> choice; std::ssize(candidates) < count && (choice = optimizer->ask());)
    candidates.push_back(space.candidate(*choice));
  return candidates;
}

/// A variant with no cubin is one that the client could not compile.
std::optional<v1::Failure::Kind> custom_planning_failure(const v1::Problem& problem, const v1::Candidate& candidate) {
  const v1::Kernel::Variant* variant = kernels::custom::variant_of(problem, candidate);
  return variant != nullptr && variant->cubin().empty() ? v1::Failure::KIND_COMPILE : v1::Failure::KIND_LAUNCH;
}

}  // namespace

std::vector<strategy::Axis> axes_of(const std::vector<std::vector<spec::Value>>& parameters) {
  std::vector<strategy::Axis> axes;
  for (const std::vector<spec::Value>& values : parameters) {
    strategy::Axis& axis = axes.emplace_back();
    std::set<double> distinct;
    for (const spec::Value& value : values) distinct.insert(value.is_number() ? value.real() : 0);
    axis.is_numeric = distinct.size() == values.size() && std::ranges::all_of(values, &spec::Value::is_number);
    for (const spec::Value& value : values)
      axis.values.push_back(axis.is_numeric ? value.real() : static_cast<double>(axis.values.size()));
  }
  return axes;
}

constinit const SearchMethod kCustomSearch = {
    .make_proposer = [](TrialRunner& runner) -> std::unique_ptr<Proposer> {
      return std::make_unique<OptimizerProposer>(runner);
    },
    .make_oracle = make_custom_oracle,
    .semifinalists = 6,
    .first_candidates = first_configurations,
    .compiled_ahead = 0,  // What the search starts with depends on the results of the problems before it.
    .toolchain =
        [](const v1::Problem& problem) { return kernels::custom::toolchain_of(problem.custom().definition()); },
    .planning_failure = custom_planning_failure,
};

bool has_nothing_new(const v1::Problem& problem, const v1::Device& device, const SearchOptions& options) {
  const ConfigSpace space(problem, device);
  return !options.known.empty() && !optimizer_for(problem, space, options, {})->ask();
}

}  // namespace warptune::tuner
