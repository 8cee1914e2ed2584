#include "core/problem/expression_cuda.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"
#include "core/expr/functions.h"
#include "core/expr/interval.h"
#include "core/expr/masks.h"
#include "core/problem/expression_types.h"

namespace warptune::expr {
namespace {

/// A float to a whole power up to this is multiplied out; beyond it the rounding errors would add up too far.
constexpr double kMaxUnrolledExponent = 16;

enum class CType { kInt, kLong, kReal };

/// A piece of device code. Its text binds as tightly as a function call, so it can stand anywhere.
struct Piece {
  std::string text;
  CType type;
  Interval range;  ///< The bounds of the value, if it is an integer.
};

CType narrowest(Interval range) { return range.fits_int() ? CType::kInt : CType::kLong; }

std::string converted(const Piece& piece, CType type) {
  if (piece.type == type) return piece.text;
  if (type == CType::kLong) return fmt::format("static_cast<long long>({})", piece.text);
  return fmt::format("{}({})", type == CType::kInt ? "int" : "Real", piece.text);
}

std::string truth_of(const Piece& piece) { return fmt::format("({} != 0)", piece.text); }
Piece boolean_piece(const std::string& condition) { return {fmt::format("int({})", condition), CType::kInt, {0, 1}}; }

/// The value of a literal, with any minus signs before it.
std::optional<double> constant_of(const v1::Expr& expr) {
  if (expr.has_integer()) return static_cast<double>(expr.integer());
  if (expr.has_real()) return expr.real();
  if (!expr.has_call() || function_of(expr.call()).op != Op::kNegate) return std::nullopt;
  const std::optional<double> inner = constant_of(expr.call().arguments(0));
  return inner ? std::optional(-*inner) : std::nullopt;
}

/// Whether multiplying by the reciprocal is the same as dividing, in f32 too.
bool has_exact_reciprocal(double value) {
  int exponent = 0;
  return std::abs(std::frexp(value, &exponent)) == 0.5 && std::abs(exponent) < 126;
}

bool has_factor_beta(const v1::Expr& expr) {
  if (!expr.has_call()) return expr.name() == "beta";
  const Op op = function_of(expr.call()).op;
  const auto& factors = expr.call().arguments();
  return (op == Op::kMultiply || op == Op::kNegate) && std::any_of(factors.begin(), factors.end(), has_factor_beta);
}

size_t position_of(const v1::Expr::Element& element, const std::vector<v1::Expr::Element>& elements) {
  const auto same = [&](const v1::Expr::Element& other) {
    return other.tensor() == element.tensor() && std::equal(other.coordinates().begin(), other.coordinates().end(),
                                                            element.coordinates().begin(), element.coordinates().end());
  };
  return std::find_if(elements.begin(), elements.end(), same) - elements.begin();
}

class CudaWriter {
 public:
  CudaWriter(const v1::Expr& root, const v1::Problem& problem) : problem_(problem), elements_(elements_of(root)) {}

  /// `is_factor` says that a product further up already takes care of beta == 0.
  [[nodiscard]] Piece write(const v1::Expr& expr, bool is_factor = false) const {
    if (!expr.has_call()) return leaf(expr);
    const Function& function = function_of(expr.call());
    if (function.op == Op::kInt) return truncated(expr.call().arguments(0));
    const bool is_product = function.op == Op::kMultiply;
    std::vector<Piece> arguments;
    for (const v1::Expr& argument : expr.call().arguments()) {
      arguments.push_back(write(argument, is_product || (is_factor && function.op == Op::kNegate)));
    }
    if (function.precedence <= Precedence::kComparison) return logical(function, arguments);
    if (is_integer(expr, problem_)) return integer(function, arguments);
    std::string text = real(function, arguments, constant_of(*expr.call().arguments().rbegin()));
    if (is_product && !is_factor && has_factor_beta(expr)) {
      text = fmt::format("fn::where({} != 0, {}, Real(0))", scalar("beta"), text);
    }
    return {text, CType::kReal};
  }

 private:
  [[nodiscard]] Piece leaf(const v1::Expr& expr) const {
    if (expr.has_real()) return {real_literal(expr.real()), CType::kReal};
    if (expr.has_integer()) {
      const Interval value{expr.integer(), expr.integer()};
      return {fmt::format("{}{}", expr.integer(), value.fits_int() ? "" : "LL"), narrowest(value), value};
    }
    const v1::DataType type = leaf_dtype(expr, problem_);
    if (expr.has_element()) {
      return loaded(fmt::format("at.template operand<{}>()", position_of(expr.element(), elements_)), type);
    }
    if (expr.name() == "acc" || expr.name() == "acc2") return loaded(fmt::format("at.{}()", expr.name()), type);
    if (type == v1::DATA_TYPE_F64) return {scalar(expr.name()), CType::kReal};
    const bool is_greatest = expr.name().ends_with(kGreatestMark);
    if (expr.name().size() != (is_greatest ? 2 : 1))
      fail(Code::kInternal, "'{}' is neither a scalar nor a coordinate", expr.name());
    return {fmt::format("{}.{}()", is_greatest ? "last" : "at", expr.name()[0]),
            CType::kInt,
            {0, Interval::of<int32_t>().high}};
  }

  static Piece loaded(const std::string& text, v1::DataType type) {
    if (type == v1::DATA_TYPE_I8) return {text, CType::kInt, Interval::of<int8_t>()};
    if (type == v1::DATA_TYPE_I32) return {text, CType::kInt, Interval::of<int32_t>()};
    if (type == v1::DATA_TYPE_I64) return {text, CType::kLong, Interval::of<int64_t>()};
    return {fmt::format("Real({})", text), CType::kReal};
  }

  [[nodiscard]] ptrdiff_t scalar_index(const std::string& name) const {
    return std::ranges::find(problem_.scalars(), name) - problem_.scalars().begin();
  }

  [[nodiscard]] std::string scalar(const std::string& name) const {
    return fmt::format("at.scalar({})", scalar_index(name));
  }

  /// Writes int(x). A scalar is read as the f64 that the launch was given, and NaN gives 0.
  [[nodiscard]] Piece truncated(const v1::Expr& argument) const {
    Piece x = write(argument);
    if (x.type != CType::kReal) return x;
    if (is_scalar(argument, problem_)) x.text = fmt::format("at.args.scalars[{}]", scalar_index(argument.name()));
    return {fmt::format("[](double x) {{ return x != x ? 0 : __double2ll_rz(x); }}({})", x.text), CType::kLong,
            Interval::of<int64_t>()};
  }

  [[nodiscard]] std::string real_literal(double value) const {
    constexpr double kRoundsToInfiniteF32 = 0x1.ffffffp127;
    if (std::isinf(value) || (!computes_in_f64(problem_) && std::abs(value) >= kRoundsToInfiniteF32)) {
      return value > 0 ? "Real(fn::infinity())" : "Real(-fn::infinity())";
    }
    return fmt::format("Real({:a})", value);
  }

  static Piece logical(const Function& function, const std::vector<Piece>& arguments) {
    const Piece& x = arguments.front();
    const Piece& y = arguments.back();
    if (function.op == Op::kNot) return boolean_piece("!" + truth_of(x));
    if (function.op == Op::kAnd) return boolean_piece(truth_of(x) + " & " + truth_of(y));
    if (function.op == Op::kOr) return boolean_piece(truth_of(x) + " | " + truth_of(y));
    const CType common = std::max(x.type, y.type);
    return boolean_piece(fmt::format("{} {} {}", converted(x, common), function.name, converted(y, common)));
  }

  static Piece integer(const Function& function, const std::vector<Piece>& arguments) {
    if (function.op == Op::kFloor) return arguments[0];
    std::vector<Interval> ranges;
    ranges.reserve(arguments.size());
    for (const Piece& argument : arguments) ranges.push_back(argument.range);
    const Interval range = bound(function.op, ranges);

    // The operation is done in a type that holds its arguments and its result, then narrowed if the result allows.
    CType type = narrowest(range);
    for (size_t i = function.op == Op::kWhere ? 1 : 0; i < arguments.size(); ++i) {
      type = std::max(type, arguments[i].type);
    }
    const std::string x = converted(arguments[0], type);
    const Interval last = ranges.back();
    std::string text;
    if (function.op == Op::kPower) {
      text = fmt::format("fn::pow_by<{}>({})", last.low, x);
    } else if ((function.op == Op::kFloorDivide || function.op == Op::kModulo) && last.low == last.high &&
               last.low > 0) {
      text = fmt::format("fn::{}_by<{}>({})", function.device_name, last.low, x);
    } else {
      text = applied(function, arguments, type);
    }
    return {converted({text, type}, narrowest(range)), narrowest(range), range};
  }

  /// `last` is the last argument's value, if it is a constant.
  [[nodiscard]] std::string real(const Function& function, const std::vector<Piece>& arguments,
                                 std::optional<double> last) const {
    const std::string x = converted(arguments[0], CType::kReal);
    if (last && function.op == Op::kDivide && has_exact_reciprocal(*last)) {
      return fmt::format("fn::mul({}, {})", x, real_literal(1 / *last));
    }
    if (last && function.op == Op::kPower) {
      if (std::abs(*last) == 0.5) return fmt::format("fn::{}({})", *last > 0 ? "sqrt" : "rsqrt", x);
      if (*last == std::floor(*last) && std::abs(*last) <= kMaxUnrolledExponent) {
        return fmt::format("fn::pow_by<{}>({})", static_cast<int>(*last), x);
      }
    }
    return applied(function, arguments, CType::kReal);
  }

  static std::string applied(const Function& function, const std::vector<Piece>& arguments, CType type) {
    std::vector<std::string> texts;
    for (const Piece& argument : arguments) {
      const bool is_condition = function.op == Op::kWhere && texts.empty();
      texts.push_back(is_condition ? truth_of(argument) : converted(argument, type));
    }
    return fmt::format("fn::{}({})", function.device_name, join(texts, ", "));
  }

  const v1::Problem& problem_;
  std::vector<v1::Expr::Element> elements_;
};

}  // namespace

std::string to_cuda(const v1::Expr& expr, const v1::Problem& problem) {
  return CudaWriter(expr, problem).write(expr).text;
}

std::string inputs_used_to_cuda(const v1::Problem& problem, std::span<const std::string> coordinates) {
  const std::vector<v1::Expr::Element> elements = elements_of(problem.epilogue());
  std::string text = "~0U";
  const auto add = [&](size_t bit, const auto& is_input) {
    if (const std::optional<v1::Expr> condition = condition_of_use(problem.epilogue(), coordinates, is_input))
      text += fmt::format(" ^ ({} ? 0U : 1U << {})", to_cuda(*condition, problem), bit);
  };
  for (size_t t = 0; t < elements.size(); ++t)
    add(t, [&](const v1::Expr& leaf) { return leaf.has_element() && position_of(leaf.element(), elements) == t; });
  add(kSumsBit, is_sum);
  return text;
}

std::vector<v1::Expr::Element> elements_of(const v1::Expr& expr) {
  std::vector<v1::Expr::Element> elements;
  for_each_leaf(expr, [&](const v1::Expr& leaf) {
    if (leaf.has_element() && position_of(leaf.element(), elements) == elements.size()) {
      elements.push_back(leaf.element());
    }
  });
  return elements;
}

}  // namespace warptune::expr
