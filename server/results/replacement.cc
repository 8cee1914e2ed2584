#include "server/results/replacement.h"

#include <algorithm>

#include "tuner/bench/bench.h"
#include "tuner/search/statistics.h"

namespace warptune::server {
namespace {

constexpr std::string_view kWithinNoise = "as good, within the noise";

bool have_same_candidate(const v1::Trial& a, const v1::Trial& b) {
  return tuner::identity_of(a.candidate()) == tuner::identity_of(b.candidate());
}

/// Whether a stored result cannot be relied on, however fast it is: it was never audited, or has failed since.
bool is_unreliable(const v1::Result& incumbent, std::span<const v1::Trial> new_trials, const CheckStore& checks) {
  if (!incumbent.reference().empty() && incumbent.own().audited_launches() == 0) return true;
  const auto has_failed = [&](const v1::Trial& best) {
    const auto is_its_failure = [&](const v1::Trial& trial) {
      return trial.has_failure() && have_same_candidate(trial, best);
    };
    return best.has_timing() &&
           (std::ranges::any_of(new_trials, is_its_failure) || checks.later_failure(incumbent, best));
  };
  return has_failed(incumbent.own()) || has_failed(incumbent.library());
}

/// The search itself keeps the stored own kernel and library configuration unless they clearly lose. This tells whether
/// those two have only changed places, by no more than the noise.
bool is_noisy_swap(const v1::Result& incumbent, const v1::Result& result) {
  const v1::Trial &winner = winner_of(result), &loser = loser_of(result);
  return have_same_candidate(loser, winner_of(incumbent)) && have_same_candidate(result.own(), incumbent.own()) &&
         !winner.has_joules() && !tuner::is_clear_gain(winner.timing(), loser.timing());
}

/// A client can run only its own version of a library, so the stored one may be of no use to the client that tuned.
bool raced_another_version(const v1::Result& incumbent, const v1::Result& result) {
  return result.has_library() &&
         result.library().candidate().library_version() != incumbent.library().candidate().library_version();
}

}  // namespace

std::string_view reason_to_keep(const v1::Result& incumbent, const Challenger& challenger, const Store& store,
                                const Results& results) {
  using Origin = Challenger::Origin;
  const v1::Result& result = challenger.result;
  if (incumbent.device() != result.device()) return "";
  const v1::Trial &old_winner = winner_of(incumbent), &new_winner = winner_of(result);
  const bool is_custom = result.problem().starts_with("custom ");
  const bool has_same_revision = incumbent.own().revision() == result.own().revision();
  const bool is_clear_gain = tuner::is_clear_gain(new_winner.timing(), old_winner.timing());
  const auto is_up_to_date = [&] { return !incumbent.cut_short() && !results.is_stale(incumbent); };

  const auto is_reliable = [&] { return !is_unreliable(incumbent, challenger.trials, store.checks); };

  // The times say nothing here, so the newer method wins. Only a stopped search must have timed the incumbent's kernel,
  // or a cancellation could leave a poor kernel that no longer counts as stale.
  if (!are_timed_alike(incumbent, result)) {
    if (is_chained(result)) return challenger.origin == Origin::kImport || is_reliable() ? "not chained" : "";
    const auto is_its_trial = [&](const v1::Trial& trial) { return have_same_candidate(trial, incumbent.own()); };
    const bool is_unchallenged = challenger.origin == Origin::kStoppedSearch && (has_same_revision || !is_custom) &&
                                 incumbent.has_own() && std::ranges::none_of(challenger.trials, is_its_trial);
    return is_unchallenged && is_reliable() ? "unchallenged" : "";
  }

  // An import must be newer and better, and then replaces only what this server has a reason to measure again.
  if (challenger.origin == Origin::kImport) {
    const bool is_better_already = is_better(old_winner, new_winner);
    if (incumbent.measured_unix_ms() > result.measured_unix_ms())
      return is_better_already ? "newer and better" : "newer";
    if (is_better_already) return "better";
    const bool is_comparable =
        has_same_revision && result.driver() == incumbent.driver() && result.compiler() == incumbent.compiler();
    if (is_comparable && !new_winner.has_joules() && !is_clear_gain) return kWithinNoise;
    const bool is_trusted = incumbent.imported_by().empty() && !is_disturbed(incumbent) && is_up_to_date();
    return is_trusted ? "one that it has checked itself" : "";
  }

  // A stopped search may never have timed the incumbent's kernel, so it must clearly beat the stored figure.
  if (challenger.origin == Origin::kStoppedSearch) {
    const bool gains =
        new_winner.has_joules() && old_winner.has_joules() ? is_better(new_winner, old_winner) : is_clear_gain;
    return (has_same_revision || !is_custom) && !gains && is_reliable() ? kWithinNoise : "";
  }

  // A whole search replaces the incumbent, unless its own times are the less trustworthy or show only noise.
  if (is_custom || !has_same_revision || is_disturbed(incumbent) || !is_up_to_date() || !is_reliable()) return "";
  if (raced_another_version(incumbent, result)) return "";
  if (is_disturbed(result)) return "undisturbed";
  return challenger.origin == Origin::kSearch && is_noisy_swap(incumbent, result) ? kWithinNoise : "";
}

}  // namespace warptune::server
