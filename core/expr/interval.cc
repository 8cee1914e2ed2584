#include "core/expr/interval.h"

#include <algorithm>
#include <initializer_list>

namespace warptune::expr {
namespace {

__extension__ using Wide = __int128;

Interval hull(std::initializer_list<Wide> values) {
  const auto [low, high] = std::minmax(values);
  if (low < Interval().low || high > Interval().high) return {};
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

Wide magnitude(Interval x) { return std::max(-Wide{x.low}, Wide{x.high}); }

Interval bound_product(Interval x, Interval y) {
  return hull({Wide{x.low} * y.low, Wide{x.low} * y.high, Wide{x.high} * y.low, Wide{x.high} * y.high});
}

Interval bound_power(Interval base, int64_t exponent) {
  if (exponent == 0) return {1, 1};
  const Interval half = bound_power(base, exponent / 2);
  Interval square = bound_product(half, half);
  if (square != Interval()) square.low = std::max<int64_t>(square.low, 0);
  return exponent % 2 == 1 ? bound_product(square, base) : square;
}

Interval bound_quotient(Interval x, Interval y) {
  if (y.low < 0) return hull({-magnitude(x), magnitude(x)});
  const int64_t least_divisor = std::max<int64_t>(y.low, 1);
  return hull({0, x.low < 0 ? (x.low + 1) / least_divisor - 1 : 0, x.high / least_divisor});
}

Interval bound_min(Interval x, Interval y) { return {std::min(x.low, y.low), std::min(x.high, y.high)}; }
Interval bound_max(Interval x, Interval y) { return {std::max(x.low, y.low), std::max(x.high, y.high)}; }

}  // namespace

Interval bound(Op op, std::span<const Interval> arguments) {
  const Interval x = arguments[0];
  const Interval y = arguments.size() > 1 ? arguments[1] : Interval();
  const Interval z = arguments.size() > 2 ? arguments[2] : Interval();
  // clang-format off
  switch (op) {
    case Op::kOr: case Op::kAnd: case Op::kNot:
    case Op::kLess: case Op::kLessEqual: case Op::kGreater: case Op::kGreaterEqual: case Op::kEqual: case Op::kNotEqual:
      return {0, 1};
    case Op::kAdd: return hull({Wide{x.low} + y.low, Wide{x.high} + y.high});
    case Op::kSubtract: return hull({Wide{x.low} - y.high, Wide{x.high} - y.low});
    case Op::kMultiply: return bound_product(x, y);
    case Op::kFloorDivide: return bound_quotient(x, y);
    case Op::kModulo: return {y.low < 0 ? y.low + 1 : 0, y.high > 0 ? y.high - 1 : 0};
    case Op::kNegate: return hull({-Wide{x.high}, -Wide{x.low}});
    case Op::kPower: return bound_power(x, y.low);
    case Op::kWhere: return hull({y.low, y.high, z.low, z.high});
    case Op::kMin: return bound_min(x, y);
    case Op::kMax: return bound_max(x, y);
    case Op::kAbs: return hull({0, magnitude(x)});
    case Op::kClamp: return bound_min(bound_max(x, y), z);
    case Op::kFloor: case Op::kInt: return x;
    case Op::kRelu: return bound_max(x, {0, 0});
    case Op::kCeilDivide: case Op::kRoundUp: case Op::kDivide: case Op::kRealFunction: break;
  }
  // clang-format on
  return {};
}

}  // namespace warptune::expr
