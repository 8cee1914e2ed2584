#include <algorithm>
#include <charconv>
#include <limits>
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

struct Subtree {
  v1::Expr expr;
  int depth = 1;
  int nodes = 1;
};

template <class... Subtrees>
std::vector<Subtree> arguments_of(Subtrees... subtrees) {
  std::vector<Subtree> arguments;
  (arguments.push_back(std::move(subtrees)), ...);
  return arguments;
}

Precedence tighter(Precedence level) { return static_cast<Precedence>(static_cast<int>(level) + 1); }

class Parser {
 public:
  Parser(std::string_view text, const Scope& scope) : text_(text), scope_(scope), tokens_(tokenize(text)) {}

  v1::Expr whole() {
    Subtree tree = conditional();
    if (peek().text == ")" || peek().text == "]") reject(peek(), "this bracket closes nothing; remove it");
    if (peek().kind != Token::Kind::kEnd) expected("an operator");
    return std::move(tree.expr);
  }

 private:
  Subtree conditional() {
    Subtree value = operation(Precedence::kOr);
    const Token& at = peek();
    if (!accept("if")) return value;
    Subtree condition = operation(Precedence::kOr);
    require("else");
    enter();
    Subtree otherwise = conditional();
    --nesting_;
    return call(at, "where", arguments_of(std::move(condition), std::move(value), std::move(otherwise)));
  }

  /// Reads an operand and all the operators after it that bind at least as tightly as `level`.
  Subtree operation(Precedence level) {
    enter();
    Subtree left = prefixed(level);
    for (const Function* op = next_operator(); op != nullptr && op->precedence >= level; op = next_operator()) {
      if (op->precedence == Precedence::kComparison) {
        left = comparisons(std::move(left));
        continue;
      }
      const Token& at = take();
      Subtree right = operation(op->op == Op::kPower ? Precedence::kNegation : tighter(op->precedence));
      left = call(at, at.text, arguments_of(std::move(left), std::move(right)));
    }
    --nesting_;
    return left;
  }

  /// a < b < c is a < b and b < c.
  Subtree comparisons(Subtree left) {
    Subtree chain;
    for (const Function* op = next_operator(); op != nullptr && op->precedence == Precedence::kComparison;
         op = next_operator()) {
      const Token& at = take();
      Subtree right = operation(Precedence::kSum);
      Subtree link = call(at, at.text, arguments_of(std::move(left), right));
      chain =
          chain.expr.has_call() ? call(at, "and", arguments_of(std::move(chain), std::move(link))) : std::move(link);
      left = std::move(right);
    }
    return chain;
  }

  Subtree prefixed(Precedence level) {
    const Token& at = peek();
    if (accept("+")) return operation(Precedence::kNegation);
    if (accept("-")) return call(at, "-", arguments_of(operation(Precedence::kNegation)));
    if (accept("not")) {
      if (level > Precedence::kNot) reject(at, "'not' binds more loosely than the operator before it; write (not x)");
      return call(at, "not", arguments_of(operation(Precedence::kNot)));
    }
    if (accept("(")) {
      Subtree inner = conditional();
      require(")");
      return inner;
    }
    if (at.kind != Token::Kind::kName) return literal();
    take();
    return accept("(") ? function_call(at) : leaf(at);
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
    } else if (at.text.find_first_not_of("0123456789") == std::string_view::npos) {
      tree.expr.set_integer(number<int64_t>(at, "this integer does not fit in 64 bits; write it as a float"));
    } else {
      tree.expr.set_real(number<double>(at, "this number is outside the range of f64; write inf or 0"));
    }
    if (scope_.integers_only && tree.expr.has_real())
      reject(at, "only integers are allowed here; write a whole number");
    take();
    return tree;
  }

  template <class T>
  T number(const Token& at, std::string_view if_out_of_range) const {
    T value{};
    const char* first = at.text.data();
    const char* last = first + at.text.size();
    const auto [end, error] = std::from_chars(first, last, value);
    if (end != last) reject(at, "this is not a number; write one like 2, 0.5 or 1e-3, and * to multiply");
    if (error != std::errc()) reject(at, if_out_of_range);
    return value;
  }

  Subtree leaf(const Token& name) {
    Subtree tree;
    if (accept("[")) {
      v1::Expr::Element& element = *tree.expr.mutable_element();
      element.set_tensor(std::string(name.text));
      while (!accept("]")) {
        if (peek().kind != Token::Kind::kName) expected("a coordinate's name or ']'");
        element.add_coordinates(std::string(take().text));
        if (peek().text != "]" && !accept(",")) expected("',' or ']' (an index is a bare coordinate)");
      }
    } else {
      tree.expr.set_name(std::string(name.text));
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
    std::vector<Subtree> arguments;
    while (!accept(")")) {
      arguments.push_back(conditional());
      if (peek().text != ")" && !accept(",")) expected("',' or ')'");
    }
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
    if (tree.depth > kMaxDepth) {
      reject(at, fmt::format("the expression is more than {} operations deep; simplify or regroup it", kMaxDepth));
    }
    if (tree.nodes > kMaxNodes)
      reject(at, fmt::format("the expression has more than {} parts; simplify it", kMaxNodes));
    return tree;
  }

  void enter() {
    if (++nesting_ > kMaxNesting) reject(peek(), "the expression is nested too deeply; simplify it");
  }

  [[nodiscard]] const Function* next_operator() const {
    return peek().kind == Token::Kind::kSymbol ? find_function(peek().text, 2) : nullptr;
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
    reject(peek(), fmt::format("unexpected '{}'; expected {}", peek().text, what));
  }

  [[noreturn]] void reject(const Token& at, std::string_view message) const { fail_at(text_, at.position, message); }

  std::string_view text_;
  const Scope& scope_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
  int nesting_ = 0;
};

}  // namespace

v1::Expr parse(std::string_view text, const Scope& scope) { return Parser(text, scope).whole(); }

void for_each_leaf(const v1::Expr& expr, const std::function<void(const v1::Expr&)>& visit) {
  if (!expr.has_call()) visit(expr);
  for (const v1::Expr& argument : expr.call().arguments()) for_each_leaf(argument, visit);
}

}  // namespace warptune::expr
