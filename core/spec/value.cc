#include "core/spec/value.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>
#include <map>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"

namespace warptune::spec {
namespace {

using Arguments = std::span<const Value>;
__extension__ using Wide = __int128;

Value checked_int64(Wide value) {
  if (value < INT64_MIN || value > INT64_MAX) fail(Code::kInvalidArgument, "a whole number exceeds 64 bits");
  return {static_cast<int64_t>(value)};
}

Value truth(bool value) { return {int64_t{value}}; }

bool are_integers(const Value& a, const Value& b) { return a.is_integer() && b.is_integer(); }

double divisor(const Value& value) {
  if (value.real() == 0) fail(Code::kInvalidArgument, "it divides by zero");
  return value.real();
}

void check_length(Wide length) {
  if (length > kLongestList) fail(Code::kInvalidArgument, "a list has more than {} items", kLongestList);
}

Value add(const Value& a, const Value& b) {
  if (!a.is_list())
    return are_integers(a, b) ? checked_int64(Wide{a.integer()} + b.integer()) : Value{a.real() + b.real()};
  check_length(a.list().size() + b.list().size());
  Value::List both = a.list();
  both.insert(both.end(), b.list().begin(), b.list().end());
  return Value::of(std::move(both));
}

Value subtract(const Value& a, const Value& b) {
  return are_integers(a, b) ? checked_int64(Wide{a.integer()} - b.integer()) : Value{a.real() - b.real()};
}

Value multiply(const Value& a, const Value& b) {
  return are_integers(a, b) ? checked_int64(Wide{a.integer()} * b.integer()) : Value{a.real() * b.real()};
}

Value floor_divide(const Value& a, const Value& b) {
  const double quotient = a.real() / divisor(b);
  if (!are_integers(a, b)) return {std::floor(quotient)};
  const Wide x = a.integer(), y = b.integer();
  return checked_int64(x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0));
}

Value modulo(const Value& a, const Value& b) { return subtract(a, multiply(floor_divide(a, b), b)); }

Value power(const Value& a, const Value& b) {
  if (!are_integers(a, b) || b.integer() < 0) return {std::pow(a.real(), b.real())};
  Value result{int64_t{1}};
  // Only the powers of -1, 0 and 1 fit beyond 64 factors, and those depend only on the exponent's parity.
  for (int64_t n = std::min(b.integer(), 64 + b.integer() % 2); n > 0; --n) result = multiply(result, a);
  return result;
}

Value ceiling_divide(const Value& a, const Value& b) {
  return checked_int64(-Wide{floor_divide(checked_int64(-Wide{a.integer()}), {b.integer()}).integer()});
}

Value shift_factor(const Value& bits) {
  if (bits.integer() < 0) fail(Code::kInvalidArgument, "it shifts by {} bits", bits.integer());
  return power({int64_t{2}}, {bits.integer()});
}

std::partial_ordering order_of(const Value& a, const Value& b) {
  if (are_integers(a, b)) return a.integer() <=> b.integer();
  if (a.is_number() || b.is_number()) return a.real() <=> b.real();
  if (!a.is_list() && !b.is_list()) return std::get<std::string>(a.held) <=> std::get<std::string>(b.held);
  return std::lexicographical_compare_three_way(a.list().begin(), a.list().end(), b.list().begin(), b.list().end(),
                                                order_of);
}

/// The time that this takes is bounded by the size of the smaller value.
bool are_equal(const Value& a, const Value& b) {
  if (a.is_number() != b.is_number() || a.is_list() != b.is_list()) return false;
  return a.is_list() ? std::ranges::equal(a.list(), b.list(), are_equal) : std::is_eq(order_of(a, b));
}

bool is_among(const Value& a, const Value& b) {
  return std::ranges::any_of(b.list(), [&](const Value& item) { return are_equal(a, item); });
}

Value item_at(const Value& list, const Value& index) {
  const int64_t size = std::ssize(list.list()), at = index.integer();
  if (at < -size || at >= size) fail(Code::kInvalidArgument, "a list of {} has no item {}", size, at);
  return list.list()[at < 0 ? at + size : at];
}

Value range(Arguments bounds) {
  const Wide first = bounds.size() > 1 ? bounds[0].integer() : 0, end = bounds[bounds.size() > 1 ? 1 : 0].integer();
  const Wide step = bounds.size() > 2 ? bounds[2].integer() : 1;
  if (step == 0) fail(Code::kInvalidArgument, "a range has a step of 0");
  check_length((end - first) / step);
  Value::List items;
  for (Wide at = first; step > 0 ? at < end : at > end; at += step) items.push_back(checked_int64(at));
  return Value::of(std::move(items));
}

Value extreme(Arguments arguments, bool largest) {
  const Arguments items = arguments.size() == 1 && arguments[0].is_list() ? arguments[0].list() : arguments;
  if (items.empty()) fail(Code::kInvalidArgument, "an empty list has no extreme");
  return *std::ranges::min_element(
      items, [&](const Value& a, const Value& b) { return std::is_lt(largest ? order_of(b, a) : order_of(a, b)); });
}

Value folded(const Value& list, int64_t start, Operator step) {
  Value total{start};
  for (const Value& item : list.list()) total = step(total, item);
  return total;
}

struct Builtin {
  size_t least, most;
  BuiltinFunction call;
};

Builtin of_a_real(double (*function)(double)) {
  return {1, 1, [=](Arguments a) { return Value{function(a[0].real())}; }};
}

Builtin to_whole(double (*function)(double)) {
  return {1, 1, [=](Arguments a) { return a[0].is_integer() ? a[0] : Value{Value{function(a[0].real())}.integer()}; }};
}

Builtin of_two(Operator function) {
  return {2, 2, [=](Arguments a) { return function(a[0], a[1]); }};
}

const std::map<std::string, Builtin>& builtins() {
  constexpr size_t kAny = SIZE_MAX;
  static const std::map<std::string, Builtin> kAll = {
      {"abs", {1, 1, [](Arguments a) { return a[0].real() < 0 ? subtract({}, a[0]) : a[0]; }}},
      {"ceil", to_whole(std::ceil)},
      {"ceil_div", of_two(ceiling_divide)},
      {"clamp", {3, 3, [](Arguments a) { return extreme(std::array{extreme(a.first(2), true), a[2]}, false); }}},
      {"cos", of_a_real(std::cos)},
      {"exp", of_a_real(std::exp)},
      {"float", {1, 1, [](Arguments a) { return Value{a[0].real()}; }}},
      {"floor", to_whole(std::floor)},
      {"int", to_whole(std::trunc)},
      {"len", {1, 1, [](Arguments a) { return Value{std::ssize(a[0].list())}; }}},
      {"list", {1, 1, [](Arguments a) { return Value::of(a[0].list()); }}},
      {"log", of_a_real(std::log)},
      {"log2", of_a_real(std::log2)},
      {"max", {1, kAny, [](Arguments a) { return extreme(a, true); }}},
      {"min", {1, kAny, [](Arguments a) { return extreme(a, false); }}},
      {"next_power_of_2",
       {1, 1,
        [](Arguments a) { return checked_int64(std::bit_ceil<uint64_t>(std::max<int64_t>(a[0].integer(), 1))); }}},
      {"pow", of_two(power)},
      {"prod", {1, 1, [](Arguments a) { return folded(a[0], 1, multiply); }}},
      {"range", {1, 3, range}},
      {"round", to_whole(std::nearbyint)},
      {"round_up", {2, 2, [](Arguments a) { return multiply(ceiling_divide(a[0], a[1]), a[1]); }}},
      {"sin", of_a_real(std::sin)},
      {"sqrt", of_a_real(std::sqrt)},
      {"sum", {1, 1, [](Arguments a) { return folded(a[0], 0, add); }}},
      {"where", {3, 3, [](Arguments a) { return a[a[0].is_true() ? 1 : 2]; }}},
  };
  return kAll;
}

}  // namespace

Value Value::read(std::string_view text) {
  if (const auto whole = parse_number<int64_t>(text)) return {*whole};
  if (const auto real = parse_number<double>(text)) return {*real};
  return {std::string(text)};
}

int64_t Value::integer() const {
  if (is_integer()) return std::get<int64_t>(held);
  if (!(std::abs(real()) < 0x1p63) || real() != std::floor(real()))
    fail(Code::kInvalidArgument, "{} is not a whole number; divide with // or ceil_div", text());
  return static_cast<int64_t>(real());
}

double Value::real() const {
  if (!is_number()) fail(Code::kInvalidArgument, "'{}' is not a number", text());
  return is_integer() ? static_cast<double>(std::get<int64_t>(held)) : std::get<double>(held);
}

const Value::List& Value::list() const {
  if (!is_list()) fail(Code::kInvalidArgument, "'{}' is not a list", text());
  return *std::get<std::shared_ptr<const List>>(held);
}

bool Value::is_true() const { return is_number() ? real() != 0 : is_list() ? !list().empty() : !text().empty(); }

std::string Value::text() const {
  if (is_integer()) return std::to_string(integer());
  if (is_number()) return expr::format_real(real());
  if (!is_list()) return std::get<std::string>(held);
  std::vector<std::string> items;
  for (const Value& item : list()) items.push_back(item.text());
  return "[" + join(items, ", ") + "]";
}

Operator operator_named(std::string_view symbol) {
  using V = const Value&;
  static const std::map<std::string_view, Operator> kAll = {
      {"+", add},
      {"-", subtract},
      {"*", multiply},
      {"/", [](V a, V b) { return Value{a.real() / divisor(b)}; }},
      {"//", floor_divide},
      {"%", modulo},
      {"**", power},
      {"<<", [](V a, V b) { return multiply({a.integer()}, shift_factor(b)); }},
      {">>", [](V a, V b) { return floor_divide({a.integer()}, shift_factor(b)); }},
      {"&", [](V a, V b) { return Value{a.integer() & b.integer()}; }},
      {"|", [](V a, V b) { return Value{a.integer() | b.integer()}; }},
      {"^", [](V a, V b) { return Value{a.integer() ^ b.integer()}; }},
      {"==", [](V a, V b) { return truth(are_equal(a, b)); }},
      {"!=", [](V a, V b) { return truth(!are_equal(a, b)); }},
      {"<", [](V a, V b) { return truth(std::is_lt(order_of(a, b))); }},
      {"<=", [](V a, V b) { return truth(std::is_lteq(order_of(a, b))); }},
      {">", [](V a, V b) { return truth(std::is_gt(order_of(a, b))); }},
      {">=", [](V a, V b) { return truth(std::is_gteq(order_of(a, b))); }},
      {"in", [](V a, V b) { return truth(is_among(a, b)); }},
      {"not in", [](V a, V b) { return truth(!is_among(a, b)); }},
      {"index", item_at},
  };
  return kAll.at(symbol);
}

BuiltinFunction function_named(const std::string& name, size_t arguments) {
  const auto found = builtins().find(name);
  if (found == builtins().end()) {
    std::vector<std::string> known;
    for (const auto& entry : builtins()) known.push_back(entry.first);
    fail(Code::kInvalidArgument, "unknown function '{}'; {}", name, suggest(name, known));
  }
  if (arguments < found->second.least || arguments > found->second.most)
    fail(Code::kInvalidArgument, "{} does not take {} arguments", name, arguments);
  return found->second.call;
}

}  // namespace warptune::spec
