#include "core/expr/masks.h"

#include <algorithm>
#include <vector>

#include "core/expr/expr.h"
#include "core/expr/functions.h"
#include "core/expr/interval.h"

namespace warptune::expr {
namespace {

/// A longer condition could cost more than the loads that it saves.
constexpr int kMostConditionLeaves = 48;

v1::Expr call_of(const std::string& function, const std::vector<v1::Expr>& arguments) {
  v1::Expr node;
  node.mutable_call()->set_function(function);
  node.mutable_call()->mutable_arguments()->Add(arguments.begin(), arguments.end());
  return node;
}

bool is_too_long(const v1::Expr& expr) {
  int leaves = 0;
  for_each_leaf(expr, [&](const v1::Expr&) { ++leaves; });
  return leaves > kMostConditionLeaves;
}

/// An integer's least and greatest value in the box, and its range over all boxes.
struct Extremes {
  v1::Expr least, greatest;
  Interval range;

  [[nodiscard]] bool is_constant() const { return range.low == range.high; }
  [[nodiscard]] const v1::Expr& end(bool upper) const { return upper ? greatest : least; }
};

/// For each argument, whether the result falls as it grows. Empty unless the operation is monotonic in all.
std::optional<std::vector<bool>> falling_arguments(Op op, const std::vector<Extremes>& arguments) {
  const Extremes &x = arguments.front(), &y = arguments.back();
  if (op == Op::kAdd || op == Op::kMin || op == Op::kMax || op == Op::kClamp || op == Op::kRelu)
    return std::vector<bool>(arguments.size());
  if (op == Op::kNegate) return std::vector{true};
  if (op == Op::kSubtract) return std::vector{false, true};
  if (op == Op::kMultiply && (x.is_constant() || y.is_constant())) return std::vector{y.range.low < 0, x.range.low < 0};
  if (op == Op::kFloorDivide && y.is_constant() && y.range.low > 0) return std::vector{false, false};
  return std::nullopt;
}

/// A condition, where empty means "always".
using Possible = std::optional<v1::Expr>;

Possible both(const Possible& x, const Possible& y) { return x && y ? call_of("and", {*x, *y}) : x ? x : y; }
Possible either(const Possible& x, const Possible& y) { return x && y ? call_of("or", {*x, *y}) : Possible(); }

class MaskFinder {
 public:
  MaskFinder(std::span<const std::string> coordinates, const std::function<bool(const v1::Expr&)>& is_input)
      : coordinates_(coordinates), is_input_(is_input) {}

  /// Returns the condition under which `expr`, which has the input among its leaves, may depend on it.
  [[nodiscard]] Possible may_use(const v1::Expr& expr) const {
    if (!expr.has_call()) return std::nullopt;
    const auto& arguments = expr.call().arguments();
    const bool selects = function_of(expr.call()).op == Op::kWhere;
    Possible any;
    for (int n = 0; n < arguments.size(); ++n) {
      if (!any_leaf(arguments[n], is_input_)) continue;
      const Possible own = both(selects && n > 0 ? may_be(n == 1, arguments[0]) : Possible(), may_use(arguments[n]));
      if (!own) return std::nullopt;
      any = any ? either(any, own) : own;
    }
    return any && is_too_long(*any) ? Possible() : any;
  }

 private:
  /// Whether `condition` may have this truth somewhere in the box.
  [[nodiscard]] Possible may_be(bool truth, const v1::Expr& condition) const {
    if (!condition.has_call()) return std::nullopt;
    const Function& function = function_of(condition.call());
    const v1::Expr &left = condition.call().arguments(0), &right = *condition.call().arguments().rbegin();
    if (function.op == Op::kNot) return may_be(!truth, left);
    if (function.op == Op::kAnd || function.op == Op::kOr)
      return ((function.op == Op::kAnd) == truth ? both : either)(may_be(truth, left), may_be(truth, right));
    if (function.precedence != Precedence::kComparison) return std::nullopt;

    const std::optional<Extremes> x = extremes_of(left), y = extremes_of(right);
    if (!x || !y) return std::nullopt;
    const auto below = [&](bool or_equal) { return call_of(or_equal ? "<=" : "<", {x->least, y->greatest}); };
    const auto above = [&](bool or_equal) { return call_of(or_equal ? ">=" : ">", {x->greatest, y->least}); };
    if (function.op == Op::kEqual || function.op == Op::kNotEqual) {
      return (function.op == Op::kEqual) == truth ? both(below(true), above(true)) : either(below(false), above(false));
    }
    const bool is_less = function.op == Op::kLess || function.op == Op::kLessEqual;
    const bool or_equal = function.op == Op::kLessEqual || function.op == Op::kGreaterEqual;
    return is_less == truth ? below(or_equal == truth) : above(or_equal == truth);
  }

  [[nodiscard]] std::optional<Extremes> extremes_of(const v1::Expr& expr) const {
    if (expr.has_integer()) return Extremes{expr, expr, {expr.integer(), expr.integer()}};
    if (!expr.has_call()) {
      if (std::ranges::find(coordinates_, expr.name()) == coordinates_.end()) return std::nullopt;
      v1::Expr greatest;
      greatest.set_name(expr.name() + kGreatestMark);
      return Extremes{expr, greatest, {0, Interval::of<int32_t>().high}};
    }
    std::vector<Extremes> arguments;
    std::vector<Interval> ranges;
    for (const v1::Expr& argument : expr.call().arguments()) {
      std::optional<Extremes> extremes = extremes_of(argument);
      if (!extremes || is_too_long(extremes->least)) return std::nullopt;
      ranges.push_back(extremes->range);
      arguments.push_back(std::move(*extremes));
    }
    const Op op = function_of(expr.call()).op;
    const std::optional<std::vector<bool>> falls = falling_arguments(op, arguments);
    if (!falls && op != Op::kAbs) return std::nullopt;
    const Interval range = bound(op, ranges);
    if (range == Interval()) return std::nullopt;  // What wraps around is not monotonic.

    const auto end = [&](bool upper) {
      if (!falls) {
        const Extremes& x = arguments[0];
        const v1::Expr furthest = call_of("max", {x.end(upper), call_of("-", {x.end(!upper)})});
        return upper ? furthest : call_of("relu", {furthest});
      }
      std::vector<v1::Expr> ends;
      ends.reserve(arguments.size());
      for (size_t n = 0; n < arguments.size(); ++n) ends.push_back(arguments[n].end(upper != (*falls)[n]));
      return call_of(expr.call().function(), ends);
    };
    return Extremes{end(false), end(true), range};
  }

  std::span<const std::string> coordinates_;
  const std::function<bool(const v1::Expr&)>& is_input_;
};

}  // namespace

std::optional<v1::Expr> condition_of_use(const v1::Expr& expr, std::span<const std::string> coordinates,
                                         const std::function<bool(const v1::Expr& leaf)>& is_input) {
  return MaskFinder(coordinates, is_input).may_use(expr);
}

}  // namespace warptune::expr
