// Decides what a custom kernel's outputs should be when it has no reference: what most of its configurations write.
#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "tuner/search/method.h"

namespace warptune::tuner {
namespace {

/// A recount adopts at most this many random configurations. Each is in the majority, if there is one, more often
/// than not.
constexpr int kMostRevotes = 10;
constexpr size_t kMostJudges = 16;

constexpr std::string_view kRemedies =
    "If an output rightly depends on the configuration, name it in ignore=[...]; to compare nothing, set check = false "
    "in a spec, or pass check=False";

/// The bench holds the outputs of one configuration, the adopted one. Those that agree with it have passed and the
/// others have failed, until a recount adopts another.
class MajorityVote final : public Oracle {
 public:
  explicit MajorityVote(TrialRunner& runner) : Oracle(runner.bench, "majority"), runner_(runner) {}

  void check(TrialState& trial) override {
    const Vote vote = adopted_ == nullptr ? adopt(trial) : bench_.vote(trial.compiled);
    voters_.push_back({&trial, 1 + (passed_earlier(trial) ? absent_votes_ : 0), vote});
    if (!vote.dissent.empty()) throw CandidateFailure(v1::Failure::KIND_WRONG, reason_for(vote));
  }

  /// Recounts whenever the number of voters has doubled.
  void after_trial(const TrialState& trial) override {
    if (passed_earlier(trial)) absent_votes_ = 0;
    if (is_bench() || voters_.size() < next_recount_) return;
    next_recount_ = 2 * voters_.size();
    recount();
  }

  std::string conclude() override {
    if (is_bench()) return "";
    recount();
    if (voters_.empty() || has_majority()) return "";
    const auto dissenter = std::ranges::find(voters_, false, &Voter::agrees);
    const std::string example =
        dissenter == voters_.end() || adopted_ == nullptr
            ? ""
            : fmt::format(" With {}, beside {}: {}.", dissenter->trial->compiled.candidate.config(),
                          adopted_->compiled.candidate.config(), dissenter->vote.dissent);
    const std::string reason =
        fmt::format("the outputs of {} configurations have no majority, so none can be trusted.{} Give a reference. {}",
                    voters_.size(), example, kRemedies);
    for (const Voter& voter : voters_) voter.trial->record_failure(v1::Failure::KIND_WRONG, reason);
    return reason;
  }

  /// Some others that agreed with the majority. Those that skip work are the fast ones, so the judges are spread evenly
  /// over the ranking by speed. An audit may stop after the first few, and so those are spread evenly too.
  [[nodiscard]] std::vector<const CompiledCandidate*> judges_of(const TrialState& trial) const override {
    TrialList others;
    for (const Voter& voter : voters_) {
      const v1::Trial& record = voter.trial->record;
      const bool runs = !record.has_failure() || record.failure().kind() == v1::Failure::KIND_WRONG;
      if (voter.trial != &trial && voter.agrees() && runs) others.push_back(voter.trial);
    }
    std::ranges::stable_sort(others, std::greater(), &TrialState::latest_us);
    const size_t count = std::min(others.size(), kMostJudges), step = (count + 3) / 4;
    std::vector<const CompiledCandidate*> judges;
    for (size_t first = 0; first < step; ++first) {
      for (size_t n = first; n < count; n += step) judges.push_back(&others[n * others.size() / count]->compiled);
    }
    return judges;
  }

 private:
  struct Voter {
    TrialState* trial;
    int64_t weight;
    Vote vote;

    [[nodiscard]] bool agrees() const { return vote.dissent.empty(); }
  };

  static std::string reason_for(const Vote& vote) {
    return fmt::format("it differs from the other configurations: {}. {}", vote.dissent, kRemedies);
  }

  /// A configuration that is benched must agree with the earlier revision, whatever a majority would say.
  [[nodiscard]] bool is_bench() const { return runner_.options.only.has_value(); }

  [[nodiscard]] bool passed_earlier(const TrialState& trial) const {
    return std::ranges::any_of(runner_.options.known, [&](const v1::Trial& known) {
      return known.has_timing() && identity_of(known.candidate()) == identity_of(trial.compiled.candidate);
    });
  }

  /// Throws a CandidateFailure if a second launch does not match the outputs of the first.
  Vote adopt(TrialState& trial) {
    adopted_ = nullptr;
    bench_.adopt(trial.compiled);
    Vote vote = bench_.vote(trial.compiled);
    if (!vote.dissent.empty())
      throw CandidateFailure(v1::Failure::KIND_WRONG,
                             fmt::format("two of its launches differ: {}. {}", vote.dissent, kRemedies));
    adopted_ = &trial;
    return vote;
  }

  /// Adopts the outputs of `trial`, and has all the others vote again. Returns false if `trial` has failed instead.
  bool revote_on(TrialState& trial) {
    const auto own = std::ranges::find(voters_, &trial, &Voter::trial);
    if (own == voters_.end()) return false;
    if (!trial.attempt([&] { own->vote = adopt(trial); })) {
      voters_.erase(own);
      return false;
    }
    for (auto voter = voters_.begin(); voter != voters_.end();) {
      const auto vote = [&] { voter->vote = bench_.vote(voter->trial->compiled); };
      voter = voter->trial == &trial || voter->trial->attempt(vote) ? voter + 1 : voters_.erase(voter);
    }
    return true;
  }

  /// NaN is never the truth where another configuration has a number.
  [[nodiscard]] bool is_eligible(const Voter& voter) const {
    return std::ranges::none_of(voters_, [&](const Voter& other) { return other.vote.nans < voter.vote.nans; });
  }

  /// The votes for the adopted outputs.
  [[nodiscard]] int64_t support() const {
    int64_t votes = 0;
    for (const Voter& voter : voters_) votes += voter.agrees() && is_eligible(voter) ? voter.weight : 0;
    return votes;
  }

  /// One configuration alone does not overrule others that give NaN: it may have skipped the work that leads there.
  [[nodiscard]] bool has_majority() const {
    int64_t all_votes = 0;
    for (const Voter& voter : voters_) all_votes += is_eligible(voter) ? voter.weight : 0;
    const int64_t votes = support();
    return 2 * votes > all_votes && (votes > 1 || voters_.size() == 1);
  }

  /// If the adopted outputs have no majority, adopts those with the most support, and revises who has passed.
  void recount() {
    // Those that agreed have no vote if they failed afterwards.
    std::erase_if(voters_, [](const Voter& each) { return each.agrees() && !each.trial->has_passed(); });
    if (voters_.empty() || has_majority()) return;

    TrialList alternatives;
    for (const Voter& voter : voters_) {
      if (is_eligible(voter)) alternatives.push_back(voter.trial);
    }
    std::ranges::shuffle(alternatives, std::mt19937_64(voters_.size()));
    TrialState* best = adopted_;
    int64_t best_support = support();
    for (int revotes = 0; revotes < kMostRevotes && (adopted_ == nullptr || !has_majority()); ++revotes) {
      for (const Voter& voter : voters_) {
        if (adopted_ != nullptr && voter.agrees()) std::erase(alternatives, voter.trial);
      }
      if (alternatives.empty()) break;
      TrialState* next = alternatives.back();
      alternatives.pop_back();
      if (revote_on(*next) && (support() > best_support || has_majority()))
        std::tie(best, best_support) = std::pair(next, support());
    }
    while (!voters_.empty() && (adopted_ == nullptr || adopted_ != best) && (best == nullptr || !revote_on(*best)))
      best = voters_.empty() ? nullptr : voters_.front().trial;

    for (const Voter& voter : voters_) {
      if (!voter.agrees()) {
        voter.trial->record_failure(v1::Failure::KIND_WRONG, reason_for(voter.vote));
      } else if (voter.trial->record.has_failure()) {
        runner_.reinstate(*voter.trial);
      }
    }
  }

  TrialRunner& runner_;
  TrialState* adopted_ = nullptr;
  std::vector<Voter> voters_;
  size_t next_recount_ = 1;
  /// Those that passed an earlier search and are not tried again vote through the first such configuration that is.
  int64_t absent_votes_ = std::ranges::count_if(runner_.options.known, [this](const v1::Trial& known) {
    return known.has_timing() &&
           std::ranges::count(runner_.options.hints, identity_of(known.candidate()), identity_of) == 0;
  });
};

}  // namespace

std::unique_ptr<Oracle> make_majority_vote(TrialRunner& runner) { return std::make_unique<MajorityVote>(runner); }

}  // namespace warptune::tuner
