#include "tuner/search/strategy/strategy.h"

#include <utility>

#include "core/base/fail.h"
#include "tuner/search/strategy/guided.h"
#include "tuner/search/strategy/untried_points.h"

namespace warptune::strategy {
namespace {

/// The exhaustive and the random strategy, which take no notice of costs.
class FixedOrder final : public Optimizer {
 public:
  FixedOrder(UntriedPoints untried, bool in_order) : untried_(std::move(untried)), in_order_(in_order) {}

  std::optional<Point> ask() override {
    std::optional<Point> point = untried_.next_hint();
    if (!point && in_order_) point = untried_.next_in_order();
    if (!point) point = untried_.next_shuffled();
    if (point) untried_.take(*point);
    return point;
  }

  void tell(const Point& point, std::optional<double> /*cost*/) override { untried_.take(point); }

 private:
  UntriedPoints untried_;
  const bool in_order_;
};

}  // namespace

Strategy parse_strategy(std::string_view name) {
  if (name.empty() || name == "guided") return Strategy::kGuided;
  if (name == "exhaustive") return Strategy::kExhaustive;
  if (name == "random") return Strategy::kRandom;
  fail(Code::kInvalidArgument, "unknown strategy '{}'; use guided, random or exhaustive", name);
}

std::unique_ptr<Optimizer> make_optimizer(Strategy strategy, Domain domain, uint64_t seed, std::vector<Point> hints) {
  UntriedPoints untried(std::move(domain), std::move(hints), seed);
  if (strategy == Strategy::kGuided) return make_guided(std::move(untried), seed);
  return std::make_unique<FixedOrder>(std::move(untried), strategy == Strategy::kExhaustive);
}

}  // namespace warptune::strategy
