#include "tuner/search/strategy/guided.h"

#include <algorithm>
#include <utility>

#include "tuner/search/strategy/history.h"
#include "tuner/search/strategy/model.h"
#include "tuner/search/strategy/moves.h"
#include "tuner/search/strategy/random.h"
#include "tuner/search/strategy/shortlist.h"

namespace warptune::strategy {
namespace {

// The model takes over once this many points are told or pending, and that many are told.
constexpr size_t kOpeningPoints = 8;
constexpr size_t kOpeningCosts = 3;

// These bound the time of one choice, however long the search and however large the space.
constexpr size_t kMostLearntFrom = 128;
constexpr size_t kMostForecastFrom = 256;
constexpr size_t kMostPending = 32;
constexpr size_t kMostNeighbours = 128;
constexpr int kMutants = 96;
constexpr int kMutantAttempts = 768;
constexpr int kStrangers = 128;
constexpr int kStrangerPatience = 8;
constexpr size_t kMostStrangersKept = 8192;
constexpr size_t kAssessed = 64;
constexpr size_t kLeaders = 16;
constexpr int kClimbs = 2;

class Guided final : public Strategy {
 public:
  Guided(Domain domain, uint64_t seed)
      : domain_(std::move(domain)), moves_(domain_.axes()), model_(domain_.axes()), random_(~seed) {}

  std::optional<Point> ask() override {
    std::optional<Point> point = domain_.next_hint();
    if (!point && can_forecast()) point = most_promising();
    if (!point) point = any_point();
    if (!point) return std::nullopt;
    domain_.take(*point);
    if (pending_.size() == kMostPending) pending_.erase(pending_.begin());
    pending_.push_back(*point);
    return point;
  }

  void tell(const Point& point, std::optional<double> cost) override {
    if (!domain_.contains(point)) return;
    domain_.take(point);
    std::erase(pending_, point);
    history_.add(point, cost);
  }

 private:
  [[nodiscard]] bool can_forecast() const {
    return history_.has_success() && history_.size() >= kOpeningCosts &&
           history_.size() + pending_.size() >= kOpeningPoints;
  }

  std::optional<Point> any_point() {
    while (!strangers_.empty()) {
      Point point = std::move(strangers_.back());
      strangers_.pop_back();
      if (domain_.is_open(point)) return point;
    }
    return domain_.next_shuffled();
  }

  /// The weights settle in about a hundred steps. After that they need to follow the costs only as those add up.
  void learn() {
    constexpr int kStepsToSettle = 128;
    constexpr size_t kFewTrials = 40;
    const size_t count = history_.size();
    if (steps_ >= kStepsToSettle && count <= learnt_from_ + count / 64) return;
    for (int i = 0; i < (count < kFewTrials ? 3 : 1); ++i, ++steps_) {
      model_.learn(history_.draw(kMostLearntFrom, random_));
    }
    learnt_from_ = count;
  }

  void offer_neighbours(Shortlist& shortlist, const Point& point) {
    for (const Point& neighbour : moves_.neighbours(point, kMostNeighbours, random_)) shortlist.offer(neighbour);
  }

  /// Of the best trials, the better the more often.
  void offer_mutants(Shortlist& shortlist) {
    const size_t parents = std::min(history_.size(), kLeaders);
    for (int attempt = 0, offered = 0; attempt < kMutantAttempts && offered < kMutants; ++attempt) {
      const Point& parent = history_.ranked(random_.below(1 + random_.below(parents)));
      if (shortlist.offer(moves_.mutant(parent, random_))) ++offered;
    }
  }

  /// Points from anywhere in the space.
  void offer_strangers(Shortlist& shortlist) {
    const bool is_listed = !domain_.listed().empty();
    for (int i = 0; !is_listed && i < kStrangers && strangers_.size() < kMostStrangersKept; ++i) {
      if (std::optional<Point> point = domain_.next_shuffled(kStrangerPatience))
        strangers_.push_back(std::move(*point));
    }
    const std::vector<Point>& pool = is_listed ? domain_.listed() : strangers_;
    for (int i = 0; i < kStrangers && !pool.empty(); ++i) shortlist.offer(pool[random_.below(pool.size())]);
  }

  std::optional<Point> most_promising() {
    learn();
    const std::vector<Sample> samples = history_.draw(kMostForecastFrom, random_);
    model_.condition(samples, pending_);

    Shortlist shortlist(domain_, model_, samples.front().loss);
    for (const Point& point : leaders_) shortlist.offer(point);
    offer_neighbours(shortlist, history_.ranked(0));
    offer_mutants(shortlist);
    offer_strangers(shortlist);
    shortlist.assess(kAssessed);
    leaders_ = shortlist.leaders(kLeaders);
    if (leaders_.empty()) return std::nullopt;

    for (int climb = 0; climb < kClimbs; ++climb) {
      offer_neighbours(shortlist, leaders_.front());
      shortlist.assess(kLeaders);
      leaders_ = shortlist.leaders(kLeaders);
    }
    return leaders_.front();
  }

  Domain domain_;
  const Moves moves_;
  Model model_;
  Random random_;
  History history_;
  std::vector<Point> pending_;
  std::vector<Point> leaders_;    ///< The best candidates of the last choice.
  std::vector<Point> strangers_;  ///< What the shuffle has given, which it will not give again.
  int steps_ = 0;
  size_t learnt_from_ = 0;
};

}  // namespace

std::unique_ptr<Strategy> make_guided(Domain domain, uint64_t seed) {
  return std::make_unique<Guided>(std::move(domain), seed);
}

}  // namespace warptune::strategy
