// Decides what a custom kernel's outputs should be when it has no reference: what most of its configurations write.
#pragma once

#include <string>
#include <vector>

#include "tuner/search/contest.h"

namespace warptune::tuner {

/// The bench holds the outputs of one configuration, the leader. Those that agree with it stand and the others have
/// failed, until a recount finds another leader.
class Election {
 public:
  Election(Contest& contest, Bench& bench) : contest_(contest), bench_(bench) {}

  /// Tries a configuration out. It has `votes`, which is more than one if it stands for those of an earlier search.
  void admit(Contestant& contestant, int votes = 1);

  /// Looks for a leader with a majority, if the present one has none and the voters have doubled since the last look.
  void recount_now_and_then();

  /// Leaves the majority standing. If there is none, it fails every voter and returns why. Else it returns nothing.
  std::string conclude();

  /// Some others that agreed with the majority, to vote on new data in an audit.
  [[nodiscard]] std::vector<const Entrant*> judges_of(const Contestant& contestant) const;

 private:
  struct Voter {
    Contestant* contestant;
    int votes;
    Vote vote;
  };

  /// Throws CandidateFailure if its own outputs do not pass then.
  Vote make_leader(Contestant& contestant);
  /// Makes it the leader, and has all vote again. False if it has failed instead.
  bool poll(Contestant& challenger);
  void recount();
  [[nodiscard]] bool is_eligible(const Voter& voter) const;
  [[nodiscard]] int support() const;
  [[nodiscard]] bool has_majority() const;

  Contest& contest_;
  Bench& bench_;
  Contestant* leader_ = nullptr;
  std::vector<Voter> voters_;
  size_t next_recount_ = 1;
};

}  // namespace warptune::tuner
