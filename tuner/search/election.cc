#include "tuner/search/election.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

namespace warptune::tuner {
namespace {

/// Each challenger that is drawn belongs to a majority, if there is one, more often than not.
constexpr int kMostChallengers = 10;
constexpr size_t kMostJudges = 16;

constexpr std::string_view kRemedies =
    "If an output rightly depends on the configuration, name it in ignore=[...]; to compare nothing, set check=False";

std::string reason_for(const Vote& vote) {
  return fmt::format("it differs from the other configurations: {}. {}", vote.dissent, kRemedies);
}

}  // namespace

void Election::admit(Contestant& contestant, int votes) {
  contest_.try_out(contestant, [&] {
    const Vote vote = leader_ == nullptr ? make_leader(contestant) : bench_.vote(contestant.entrant);
    voters_.push_back({&contestant, votes, vote});
    if (!vote.dissent.empty()) throw CandidateFailure(v1::Failure::KIND_WRONG, reason_for(vote));
  });
}

Vote Election::make_leader(Contestant& contestant) {
  leader_ = nullptr;
  bench_.adopt(contestant.entrant);
  Vote vote = bench_.vote(contestant.entrant);
  if (!vote.dissent.empty())
    throw CandidateFailure(v1::Failure::KIND_WRONG,
                           fmt::format("two of its launches differ: {}. {}", vote.dissent, kRemedies));
  leader_ = &contestant;
  return vote;
}

bool Election::poll(Contestant& challenger) {
  const auto fails = [&](Voter& voter) {
    try {
      voter.vote = voter.contestant == &challenger ? make_leader(challenger) : bench_.vote(voter.contestant->entrant);
      return false;
    } catch (const CandidateFailure& failure) {
      voter.contestant->record_failure(failure.kind(), failure.what());
      return true;
    }
  };
  const auto own = std::ranges::find(voters_, &challenger, &Voter::contestant);
  if (own == voters_.end()) return false;
  if (fails(*own)) {
    voters_.erase(own);
    return false;
  }
  for (auto voter = voters_.begin(); voter != voters_.end();)
    voter = voter->contestant != &challenger && fails(*voter) ? voters_.erase(voter) : voter + 1;
  return true;
}

// NaN is never the truth where another configuration has a number.
bool Election::is_eligible(const Voter& voter) const {
  return std::ranges::none_of(voters_, [&](const Voter& other) { return other.vote.nans < voter.vote.nans; });
}

int Election::support() const {
  int votes = 0;
  for (const Voter& voter : voters_) votes += voter.vote.dissent.empty() && is_eligible(voter) ? voter.votes : 0;
  return votes;
}

// One configuration alone does not overrule others that give NaN: it may have skipped the work that leads there.
bool Election::has_majority() const {
  int electorate = 0;
  for (const Voter& voter : voters_) electorate += is_eligible(voter) ? voter.votes : 0;
  const int votes = support();
  return 2 * votes > electorate && (votes > 1 || voters_.size() == 1);
}

void Election::recount() {
  // Those that agreed have no vote if they failed afterwards.
  std::erase_if(voters_,
                [](const Voter& each) { return each.vote.dissent.empty() && !each.contestant->is_standing(); });
  if (voters_.empty() || has_majority()) return;

  Field challengers;
  for (const Voter& voter : voters_) {
    if (is_eligible(voter)) challengers.push_back(voter.contestant);
  }
  std::ranges::shuffle(challengers, std::mt19937_64(voters_.size()));
  Contestant* best = leader_;
  int best_support = support();
  for (int polls = 0; polls < kMostChallengers && (leader_ == nullptr || !has_majority()); ++polls) {
    for (const Voter& voter : voters_) {
      if (leader_ != nullptr && voter.vote.dissent.empty()) std::erase(challengers, voter.contestant);
    }
    if (challengers.empty()) break;
    Contestant* challenger = challengers.back();
    challengers.pop_back();
    if (poll(*challenger) && (support() > best_support || has_majority()))
      std::tie(best, best_support) = std::pair(challenger, support());
  }
  while (!voters_.empty() && (leader_ == nullptr || leader_ != best) && (best == nullptr || !poll(*best)))
    best = voters_.empty() ? nullptr : voters_.front().contestant;

  for (const Voter& voter : voters_) {
    if (!voter.vote.dissent.empty()) {
      voter.contestant->record_failure(v1::Failure::KIND_WRONG, reason_for(voter.vote));
    } else if (voter.contestant->trial.has_failure()) {
      contest_.reinstate(*voter.contestant);
    }
  }
}

void Election::recount_now_and_then() {
  if (voters_.size() < next_recount_) return;
  next_recount_ = 2 * voters_.size();
  recount();
}

std::string Election::conclude() {
  recount();
  if (voters_.empty() || has_majority()) return "";
  const auto dissenter = std::ranges::find_if(voters_, [](const Voter& each) { return !each.vote.dissent.empty(); });
  const std::string example =
      dissenter == voters_.end() || leader_ == nullptr
          ? ""
          : fmt::format(" With {}, beside {}: {}.", dissenter->contestant->entrant.candidate.config(),
                        leader_->entrant.candidate.config(), dissenter->vote.dissent);
  const std::string reason =
      fmt::format("the outputs of {} configurations have no majority, so none can be trusted.{} Give a reference. {}",
                  voters_.size(), example, kRemedies);
  for (const Voter& voter : voters_) voter.contestant->record_failure(v1::Failure::KIND_WRONG, reason);
  return reason;
}

// Those that skip work are the fast ones, so the judges are spread evenly over the ranking by speed. An audit may stop
// after the first few, and so those are spread evenly too.
std::vector<const Entrant*> Election::judges_of(const Contestant& contestant) const {
  Field others;
  for (const Voter& voter : voters_) {
    const v1::Trial& trial = voter.contestant->trial;
    const bool runs = !trial.has_failure() || trial.failure().kind() == v1::Failure::KIND_WRONG;
    if (voter.contestant != &contestant && voter.vote.dissent.empty() && runs) others.push_back(voter.contestant);
  }
  std::ranges::stable_sort(others, std::greater(), &Contestant::latest_us);
  const size_t count = std::min(others.size(), kMostJudges), step = (count + 3) / 4;
  std::vector<const Entrant*> judges;
  for (size_t first = 0; first < step; ++first) {
    for (size_t n = first; n < count; n += step) judges.push_back(&others[n * others.size() / count]->entrant);
  }
  return judges;
}

}  // namespace warptune::tuner
