#include "tuner/search/strategy/strategy.h"

#include <utility>

#include "core/base/fail.h"
#include "tuner/search/strategy/domain.h"
#include "tuner/search/strategy/guided.h"

namespace warptune::strategy {
namespace {

/// Takes no notice of costs.
class Walk final : public Strategy {
 public:
  Walk(Domain domain, bool in_order) : domain_(std::move(domain)), in_order_(in_order) {}

  std::optional<Point> ask() override {
    std::optional<Point> point = domain_.next_hint();
    if (!point && in_order_) point = domain_.next_in_order();
    if (!point) point = domain_.next_shuffled();
    if (point) domain_.take(*point);
    return point;
  }

  void tell(const Point& point, std::optional<double> /*cost*/) override { domain_.take(point); }

 private:
  Domain domain_;
  const bool in_order_;
};

}  // namespace

std::unique_ptr<Strategy> make_strategy(std::string_view name, Space space, Options options) {
  const bool guided = name.empty() || name == "guided";
  if (!guided && name != "random" && name != "exhaustive") {
    fail(Code::kInvalidArgument, "unknown strategy '{}'; use guided, random or exhaustive", name);
  }
  Domain domain(std::move(space), std::move(options.hints), options.seed);
  if (guided) return make_guided(std::move(domain), options.seed);
  return std::make_unique<Walk>(std::move(domain), name == "exhaustive");
}

}  // namespace warptune::strategy
