// The one parser of epilogues, search spaces and formulas. It climbs the precedences of Python's operators.
#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"
#include "core/expr/functions.h"
#include "core/expr/lexer.h"

namespace warptune::expr {
namespace {

/// Bounds the parser's own recursion, which parentheses deepen without deepening the tree.
constexpr int kMaxNesting = 4 * kMaxDepth;
constexpr int kMaxFormulaNesting = 2 * kMaxDepth;

/// The binary operators that only formulas have. "not" is the first half of "not in".
constexpr auto kFormulaOperators = std::to_array<std::pair<std::string_view, Precedence>>({
    {"in", Precedence::kComparison},
    {"not", Precedence::kComparison},
    {"|", Precedence::kBitOr},
    {"^", Precedence::kBitXor},
    {"&", Precedence::kBitAnd},
    {"<<", Precedence::kShift},
    {">>", Precedence::kShift},
});

struct Subtree {
  v1::Expr expr;
  int depth = 1;
  int nodes = 1;
};

Subtree name_leaf(std::string_view name) {
  Subtree tree;
  tree.expr.set_name(std::string(name));
  return tree;
}

Subtree integer_leaf(int64_t value) {
  Subtree tree;
  tree.expr.set_integer(value);
  return tree;
}

template <class... Subtrees>
std::vector<Subtree> arguments_of(Subtrees... subtrees) {
  std::vector<Subtree> arguments;
  (arguments.push_back(std::move(subtrees)), ...);
  return arguments;
}

Precedence tighter(Precedence level) { return static_cast<Precedence>(static_cast<int>(level) + 1); }

class Parser {
 public:
  Parser(std::string_view text, Dialect dialect, const Scope& scope)
      : text_(text), is_formula_(dialect == Dialect::kFormula), scope_(scope), tokens_(tokenize(text, dialect)) {}

  v1::Expr whole() {
    Subtree tree = conditional();
    if (peek().text == ")" || peek().text == "]") reject(peek(), "this bracket closes nothing; remove it");
    if (peek().kind != Token::Kind::kEnd) expected("an operator");
    return std::move(tree.expr);
  }

 private:
  /// What stands between a pair of brackets.
  struct Items {
    std::vector<Subtree> all;
    bool is_comprehension = false;  ///< If so, it is the only item.
  };

  Subtree conditional() {
    // In a formula, brackets count as two levels of nesting and binary operators as none.
    const int levels = is_formula_ ? 2 : 1;
    Subtree value = operation(Precedence::kOr, levels);
    const Token& at = peek();
    if (!accept("if")) return value;
    Subtree condition = operation(Precedence::kOr, levels);
    require("else");
    enter(1);
    Subtree otherwise = conditional();
    --nesting_;
    return call(at, is_formula_ ? "if" : "where",
                arguments_of(std::move(condition), std::move(value), std::move(otherwise)));
  }

  /// Reads an operand and all the operators after it that bind at least as tightly as `level`.
  Subtree operation(Precedence level, int nesting = 1) {
    enter(nesting);
    Subtree left = prefixed(level);
    for (std::optional<Precedence> op = next_operator(); op && *op >= level; op = next_operator()) {
      if (op == Precedence::kComparison) {
        left = is_formula_ ? comparison_chain(std::move(left)) : comparisons(std::move(left));
        continue;
      }
      const Token& at = take();
      Subtree right = op == Precedence::kPower ? operation(Precedence::kNegation) : right_operand(*op);
      left = call(at, at.text, arguments_of(std::move(left), std::move(right)));
    }
    nesting_ -= nesting;
    return left;
  }

  Subtree right_operand(Precedence op) { return operation(tighter(op), is_formula_ ? 0 : 1); }

  /// Reads a < b < c as a < b and b < c.
  Subtree comparisons(Subtree left) {
    Subtree chain;
    while (next_operator() == Precedence::kComparison) {
      const Token& at = take();
      Subtree right = right_operand(Precedence::kComparison);
      Subtree link = call(at, at.text, arguments_of(std::move(left), right));
      chain =
          chain.expr.has_call() ? call(at, "and", arguments_of(std::move(chain), std::move(link))) : std::move(link);
      left = std::move(right);
    }
    return chain;
  }

  /// A formula's tree has no limit on its nodes, so a < b < c must not copy b.
  Subtree comparison_chain(Subtree first) {
    std::vector<Subtree> links = arguments_of(std::move(first));
    while (next_operator() == Precedence::kComparison) {
      const Token& at = take();
      const std::string_view symbol = at.text == "not" && accept("in") ? "not in" : at.text;
      links.push_back(call(at, symbol, arguments_of(right_operand(Precedence::kComparison))));
    }
    return call(peek(), "compare", std::move(links));
  }

  Subtree prefixed(Precedence level) {
    const Token& at = peek();
    if (accept("+")) return operation(Precedence::kNegation);
    if (accept("-")) return call(at, "-", arguments_of(operation(Precedence::kNegation)));
    if (level <= Precedence::kNot && accept("not")) return call(at, "not", arguments_of(operation(Precedence::kNot)));
    if (!is_formula_) return atom();
    Subtree tree = formula_atom();
    while (accept("[")) {
      tree = call(at, "index", arguments_of(std::move(tree), conditional()));
      require("]");
    }
    return tree;
  }

  Subtree atom() {
    const Token& at = peek();
    if (at.text == "not") reject(at, "'not' binds more loosely than the operator before it; write (not x)");
    if (accept("(")) {
      Subtree inner = conditional();
      require(")");
      return inner;
    }
    if (at.kind != Token::Kind::kName) return literal();
    take();
    return accept("(") ? function_call(at) : leaf(at);
  }

  Subtree formula_atom() {
    const Token& at = peek();
    if (accept("[") || accept("(")) {
      auto [all, is_comprehension] = items(at.text == "[" ? "]" : ")");
      const bool only_groups = at.text == "(" && all.size() == 1 && tokens_[next_ - 2].text != ",";
      return is_comprehension || only_groups ? std::move(all.front()) : call(at, "list", std::move(all));
    }
    if (at.kind != Token::Kind::kName && at.kind != Token::Kind::kString) return literal();
    take();
    if (at.kind == Token::Kind::kString || !accept("(")) return name_leaf(at.text);
    std::vector<Subtree> arguments = items(")").all;
    arguments.insert(arguments.begin(), name_leaf(at.text));
    return call(at, "call", std::move(arguments));
  }

  /// Reads up to and including the closing bracket.
  Items items(std::string_view close) {
    std::vector<Subtree> all;
    while (!accept(close)) {
      const size_t start = next_;
      all.push_back(conditional());
      if (is_formula_ && all.size() == 1 && accept("for")) {
        all.front() = comprehension(std::move(all.front()), start);
        require(close);
        return {std::move(all), true};
      }
      if (peek().text != close && !accept(",")) expected(fmt::format("',' or '{}'", close));
    }
    return {std::move(all)};
  }

  /// Reads what follows the `for`. The item began at the token `start`.
  Subtree comprehension(Subtree item, size_t start) {
    if (peek().kind == Token::Kind::kEnd) expected("a name");
    const Token& variable = take();
    require("in");
    Subtree source = operation(Precedence::kOr);
    Subtree filter = accept("if") ? operation(Precedence::kOr) : integer_leaf(1);
    int64_t length = 0;
    for (size_t token = start; token < next_; ++token) length += std::ssize(tokens_[token].text);
    return call(variable, "for",
                arguments_of(name_leaf(variable.text), std::move(item), std::move(source), std::move(filter),
                             integer_leaf(length)));
  }

  Subtree literal() {
    const Token& at = peek();
    Subtree tree;
    if (at.text == "True" || at.text == "False") {
      tree.expr.set_integer(at.text == "True" ? 1 : 0);
    } else if (at.text == "inf") {
      tree.expr.set_real(std::numeric_limits<double>::infinity());
    } else if (at.text == "nan") {
      reject(at, "there is no literal for NaN; write 0 / 0, or x != x to test for one");
    } else if (at.kind != Token::Kind::kNumber) {
      expected("a number, a name or '('");
    } else {
      tree.expr = number(at);
    }
    if (scope_.integers_only && tree.expr.has_real())
      reject(at, "only integers are allowed here; write a whole number");
    take();
    return tree;
  }

  /// A formula's number may have underscores or be hexadecimal, and becomes a float if it is too large for 64 bits.
  [[nodiscard]] v1::Expr number(const Token& at) const {
    std::string digits(at.text);
    if (is_formula_) std::erase(digits, '_');
    const bool is_hex = is_formula_ && digits.starts_with("0x");
    const char *first = digits.data() + (is_hex ? 2 : 0), *last = digits.data() + digits.size();
    int64_t integer = 0;
    if (const auto [end, error] = std::from_chars(first, last, integer, is_hex ? 16 : 10);
        end == last && first != last) {
      if (error == std::errc()) return integer_leaf(integer).expr;
      if (!is_formula_ || is_hex) reject(at, "this integer does not fit in 64 bits; write it as a float");
    }
    double real = 0;
    const auto [end, error] = std::from_chars(digits.data(), last, real);
    if (end != last) reject(at, "this is not a number; write one like 2, 0.5 or 1e-3, and * to multiply");
    if (error != std::errc()) reject(at, "this number is outside the range of f64; write inf or 0");
    v1::Expr expr;
    expr.set_real(real);
    return expr;
  }

  Subtree leaf(const Token& name) {
    Subtree tree = name_leaf(name.text);
    if (accept("[")) {
      v1::Expr::Element& element = *tree.expr.mutable_element();
      element.set_tensor(std::string(name.text));
      while (!accept("]")) {
        if (peek().kind != Token::Kind::kName) expected("a coordinate's name or ']'");
        element.add_coordinates(std::string(take().text));
        if (peek().text != "]" && !accept(",")) expected("',' or ']' (an index is a bare coordinate)");
      }
    }
    try {
      if (scope_.resolve) scope_.resolve(tree.expr);
    } catch (const Error& error) {
      reject(name, error.what());
    }
    return tree;
  }

  Subtree function_call(const Token& name) {
    const Function& function = function_named(name);
    std::vector<Subtree> arguments = items(")").all;
    const bool folds = function.op == Op::kMin || function.op == Op::kMax;
    const auto count = static_cast<int>(arguments.size());
    if (folds ? count < function.arity : count != function.arity) {
      reject(name, fmt::format("{} takes {}{} argument{}, not {}", name.text, folds ? "at least " : "", function.arity,
                               function.arity == 1 ? "" : "s", count));
    }
    if (!folds) return call(name, name.text, std::move(arguments));
    Subtree folded = std::move(arguments[0]);
    for (int i = 1; i < count; ++i) {
      folded = call(name, name.text, arguments_of(std::move(folded), std::move(arguments[i])));
    }
    return folded;
  }

  [[nodiscard]] const Function& function_named(const Token& name) const {
    std::vector<std::string> known;
    for (const Function& function : all_functions()) {
      const bool barred = scope_.integers_only ? function.op == Op::kRealFunction : function.is_for_spaces_only();
      if (barred || function.precedence != Precedence::kAtom) continue;
      if (function.name == name.text) return function;
      known.emplace_back(function.name);
    }
    const std::string remedy = name.text == "pow" ? "write x ** y" : suggest(name.text, known);
    reject(name, fmt::format("unknown {}function '{}'; {}", scope_.integers_only ? "integer " : "", name.text, remedy));
  }

  [[nodiscard]] Subtree call(const Token& at, std::string_view function, std::vector<Subtree> arguments) const {
    if (scope_.integers_only && function == "/") reject(at, "'/' gives a float; write // or ceil_div");
    if (scope_.integers_only && function == "**" && !arguments[1].expr.has_integer()) {
      reject(at, "this power is a float; write the exponent as a whole number");
    }
    Subtree tree;
    tree.expr.mutable_call()->set_function(std::string(function));
    for (Subtree& argument : arguments) {
      tree.depth = std::max(tree.depth, argument.depth + 1);
      tree.nodes += argument.nodes;
      *tree.expr.mutable_call()->add_arguments() = std::move(argument.expr);
    }
    if (is_formula_) return tree;  // The lexer bounds a formula's size.
    if (tree.depth > kMaxDepth) {
      reject(at, fmt::format("the expression is more than {} operations deep; simplify or regroup it", kMaxDepth));
    }
    if (tree.nodes > kMaxNodes)
      reject(at, fmt::format("the expression has more than {} parts; simplify it", kMaxNodes));
    return tree;
  }

  void enter(int levels) {
    nesting_ += levels;
    if (nesting_ > (is_formula_ ? kMaxFormulaNesting : kMaxNesting))
      reject(peek(), "the expression is nested too deeply; simplify it");
  }

  /// Returns the precedence of the next token, if it is a binary operator.
  [[nodiscard]] std::optional<Precedence> next_operator() const {
    const Function* function = find_function(peek().text, 2);
    if (function != nullptr && function->precedence != Precedence::kAtom) return function->precedence;
    if (!is_formula_ || (peek().text == "not" && tokens_[next_ + 1].text != "in")) return std::nullopt;
    for (const auto& [symbol, precedence] : kFormulaOperators) {
      if (peek().text == symbol) return precedence;
    }
    return std::nullopt;
  }

  [[nodiscard]] const Token& peek() const { return tokens_[next_]; }
  const Token& take() { return tokens_[next_++]; }

  bool accept(std::string_view symbol) {
    if (peek().text != symbol) return false;
    take();
    return true;
  }

  void require(std::string_view symbol) {
    if (!accept(symbol)) expected(fmt::format("'{}'", symbol));
  }

  [[noreturn]] void expected(std::string_view what) const {
    if (peek().kind == Token::Kind::kEnd) reject(peek(), fmt::format("the expression ends too soon; add {}", what));
    if (peek().text == "&&" || peek().text == "||" || peek().text == "!" || peek().text == "?")
      reject(peek(), fmt::format("'{}' is not an operator; write and, or, not and if as in Python", peek().text));
    reject(peek(), fmt::format("unexpected '{}'; expected {}", peek().text, what));
  }

  [[noreturn]] void reject(const Token& at, std::string_view message) const { fail_at(text_, at.position, message); }

  std::string_view text_;
  bool is_formula_;
  const Scope& scope_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
  int nesting_ = 0;
};

}  // namespace

v1::Expr parse(std::string_view text, const Scope& scope) { return Parser(text, Dialect::kArithmetic, scope).whole(); }

v1::Expr parse_formula(std::string_view text) { return Parser(text, Dialect::kFormula, {}).whole(); }

void for_each_leaf(const v1::Expr& expr, const std::function<void(const v1::Expr&)>& visit) {
  if (!expr.has_call()) visit(expr);
  for (const v1::Expr& argument : expr.call().arguments()) for_each_leaf(argument, visit);
}

void rewrite_leaves(v1::Expr& expr, const std::function<void(v1::Expr&)>& rewrite) {
  if (!expr.has_call()) return rewrite(expr);
  for (v1::Expr& argument : *expr.mutable_call()->mutable_arguments()) rewrite_leaves(argument, rewrite);
}

bool any_leaf(const v1::Expr& expr, const std::function<bool(const v1::Expr&)>& accepts) {
  if (!expr.has_call()) return accepts(expr);
  return std::ranges::any_of(expr.call().arguments(), [&](const v1::Expr& each) { return any_leaf(each, accepts); });
}

}  // namespace warptune::expr
