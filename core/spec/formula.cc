#include "core/spec/formula.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <ranges>

#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune::spec {

struct Formula::Evaluation {
  const Names& names;
  Names loop_variables;
  size_t steps = 0;
};

namespace {

using Node = Formula::Node;
using Evaluation = Formula::Evaluation;

constexpr int kDeepestFormula = 40;
constexpr size_t kMostFormulaTokens = 4096;
constexpr size_t kLongestFormula = 65536;
constexpr size_t kMostSteps = 4'000'000;

[[noreturn]] void refuse_name(const std::string& name, const Names& names) {
  std::vector<std::string> known;
  for (const auto& entry : names) known.push_back(entry.first);
  fail(Code::kInvalidArgument, "unknown name '{}'{}", name, known.empty() ? "" : "; " + suggest(name, known));
}

const Value* find_value(const Names& names, const std::string& name) {
  for (const auto& [its_name, value] : std::views::reverse(names)) {
    if (its_name == name) return &value;
  }
  return nullptr;
}

void spend(size_t steps, Evaluation& evaluation) {
  evaluation.steps += steps;
  if (evaluation.steps > kMostSteps) fail(Code::kInvalidArgument, "it takes too long; use shorter lists");
}

/// Lists share their items, so a value may be far larger than the work of making it. This counts all of it.
void spend_on(const Value& value, Evaluation& evaluation) {
  if (const auto* text = std::get_if<std::string>(&value.held)) spend(text->size(), evaluation);
  if (!value.is_list()) return;
  spend(value.list().size(), evaluation);
  for (const Value& item : value.list()) spend_on(item, evaluation);
}

Value counted(Value value, Evaluation& evaluation) {
  spend_on(value, evaluation);
  return value;
}

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.'; }
bool starts_number(std::string_view text) { return text.find_first_of("0123456789.") == 0; }

size_t token_length(std::string_view rest) {
  if (rest[0] == '\'' || rest[0] == '"') {
    const size_t end = rest.find(rest[0], 1);
    if (end == std::string_view::npos) fail(Code::kInvalidArgument, "a quote is never closed");
    return end + 1;
  }
  const auto is_exponent_sign = [&](size_t at) {
    return starts_number(rest) && !rest.starts_with("0x") && (rest[at] == '-' || rest[at] == '+') &&
           (rest[at - 1] == 'e' || rest[at - 1] == 'E');
  };
  size_t length = 0;
  while (length < rest.size() && (is_word_character(rest[length]) || (length > 0 && is_exponent_sign(length))))
    ++length;
  if (length > 0) return length;
  constexpr std::array kPairs = {"**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"};
  if (std::ranges::count(kPairs, rest.substr(0, 2)) > 0) return 2;
  while (length + 1 < rest.size() && (rest[length + 1] & 0xC0) == 0x80) ++length;  // All of a UTF-8 character.
  return length + 1;
}

class FormulaParser {
 public:
  FormulaParser(std::string_view text, std::set<std::string>& free_names) : free_names_(free_names) {
    if (text.size() > kLongestFormula)
      fail(Code::kInvalidArgument, "it is longer than {} bytes; shorten it", kLongestFormula);
    for (size_t at = 0; (at = text.find_first_not_of(" \t\r\n", at)) != std::string_view::npos;) {
      at += tokens_.emplace_back(text.substr(at, token_length(text.substr(at)))).size();
      if (tokens_.size() > kMostFormulaTokens)
        fail(Code::kInvalidArgument, "it has more than {} words and signs; shorten it", kMostFormulaTokens);
    }
  }

  Node whole() {
    Node node = conditional();
    if (next_ < tokens_.size()) refuse();
    return node;
  }

 private:
  struct Nesting {
    explicit Nesting(int& depth) : depth(depth) {
      if (++depth > 2 * kDeepestFormula) fail(Code::kInvalidArgument, "it is nested too deeply");
    }
    ~Nesting() { --depth; }
    int& depth;
  };

  [[nodiscard]] std::string_view peek(size_t ahead = 0) const {
    return next_ + ahead < tokens_.size() ? std::string_view(tokens_[next_ + ahead]) : "";
  }

  bool take(std::string_view token) {
    const bool is_next = peek() == token;
    next_ += is_next ? 1 : 0;
    return is_next;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(Code::kInvalidArgument, "'{}' is missing", token);
  }

  [[noreturn]] void refuse() const {
    if (peek().empty()) fail(Code::kInvalidArgument, "it ends too soon");
    const bool is_c = peek() == "&&" || peek() == "||" || peek() == "!" || peek() == "?";
    fail(Code::kInvalidArgument, "'{}' is unexpected{}", peek(),
         is_c ? "; write and, or, not and if as in Python" : "");
  }

  Node conditional() {
    const Nesting nesting(depth_);
    Node value = logical("or");
    if (!take("if")) return value;
    Node condition = logical("or");
    expect("else");
    return [value, condition, other = conditional()](Evaluation& e) {
      return condition(e).is_true() ? value(e) : other(e);
    };
  }

  Node logical(std::string_view word) {
    const bool is_or = word == "or";
    std::vector<Node> terms;
    do {
      terms.push_back(is_or ? logical("and") : negation());
    } while (take(word));
    if (terms.size() == 1) return terms.front();
    return [terms, is_or](Evaluation& e) {
      Value value;
      for (const Node& term : terms) {
        value = term(e);
        if (value.is_true() == is_or) break;
      }
      return value;
    };
  }

  Node negation() {
    if (!take("not")) return binary(0);
    const Nesting nesting(depth_);
    return [term = negation()](Evaluation& e) { return Value{int64_t{!term(e).is_true()}}; };
  }

  /// Level 0 has the comparisons, which chain.
  Node binary(size_t level) {
    static const std::vector<std::vector<std::string_view>> kLevels = {
        {"<", "<=", ">", ">=", "==", "!=", "in", "not in"},
        {"|"},
        {"^"},
        {"&"},
        {"<<", ">>"},
        {"+", "-"},
        {"*", "/", "//", "%"}};
    if (level == kLevels.size()) return signed_power();
    Node first = binary(level + 1);
    std::vector<std::pair<Operator, Node>> rest;
    while (true) {
      const std::string_view symbol = peek() == "not" && peek(1) == "in" ? "not in" : peek();
      if (std::ranges::count(kLevels[level], symbol) == 0) break;
      next_ += symbol == "not in" ? 2 : 1;
      rest.emplace_back(operator_named(symbol), binary(level + 1));
    }
    if (rest.empty()) return first;
    return [first, rest, compares = level == 0](Evaluation& e) {
      Value left = first(e);
      for (const auto& [apply, operand] : rest) {
        Value right = operand(e), outcome = counted(apply(left, right), e);
        if (compares && !outcome.is_true()) return outcome;
        left = std::move(compares ? right : outcome);
      }
      return compares ? Value{int64_t{1}} : left;
    };
  }

  static Node applied(std::string_view symbol, Node left, Node right) {
    return [apply = operator_named(symbol), left = std::move(left), right = std::move(right)](Evaluation& e) {
      return apply(left(e), right(e));
    };
  }

  static Node constant(Value value) {
    return [value = std::move(value)](Evaluation&) { return value; };
  }

  Node signed_power() {
    const Nesting nesting(depth_);
    if (take("-")) return applied("-", constant({}), signed_power());
    if (take("+")) return signed_power();
    Node base = atom();
    while (take("[")) {
      base = applied("[", std::move(base), conditional());
      expect("]");
    }
    return take("**") ? applied("**", std::move(base), signed_power()) : base;
  }

  Node atom() {
    if (take("[")) return items("]");
    if (take("(")) return items(")");
    const std::string token(peek());
    if (token.empty() || !(is_word_character(token[0]) || token[0] == '\'' || token[0] == '"')) refuse();
    ++next_;
    if (!is_word_character(token[0])) return constant({token.substr(1, token.size() - 2)});
    if (starts_number(token)) return constant(number(token));
    if (token == "True" || token == "true") return constant({int64_t{1}});
    if (token == "False" || token == "false") return constant({int64_t{0}});
    if (take("(")) return call(token);
    free_names_.insert(token);
    return [token](Evaluation& e) {
      const Value* value = find_value(e.loop_variables, token);
      if (value == nullptr) value = find_value(e.names, token);
      if (value == nullptr) refuse_name(token, e.names);
      return counted(*value, e);
    };
  }

  static Value number(std::string token) {
    std::erase(token, '_');
    int64_t whole = 0;
    const char* end = token.data() + token.size();
    if (token.starts_with("0x") && std::from_chars(token.data() + 2, end, whole, 16).ptr == end) return {whole};
    Value value = Value::read(token);
    if (!value.is_number()) fail(Code::kInvalidArgument, "'{}' is not a number", token);
    return value;
  }

  static Value::List evaluated(const std::vector<Node>& nodes, Evaluation& evaluation) {
    Value::List values;
    for (const Node& node : nodes) values.push_back(node(evaluation));
    return values;
  }

  /// Also reads the closing bracket. A comprehension counts as one item, and sets `is_comprehension`.
  std::vector<Node> separated(std::string_view close, bool& is_comprehension) {
    std::vector<Node> nodes;
    while (!take(close)) {
      const std::set<std::string> outer_names = nodes.empty() ? free_names_ : std::set<std::string>();
      const size_t start = next_;
      nodes.push_back(conditional());
      is_comprehension = nodes.size() == 1 && peek() == "for";
      if (is_comprehension) nodes.back() = comprehension(nodes.back(), start, outer_names);
      if (!is_comprehension && take(",")) continue;
      expect(close);
      break;
    }
    return nodes;
  }

  Node items(std::string_view close) {
    bool is_comprehension = false;
    std::vector<Node> nodes = separated(close, is_comprehension);
    if (is_comprehension || (close == ")" && nodes.size() == 1 && tokens_[next_ - 2] != ",")) return nodes.front();
    return [nodes = std::move(nodes)](Evaluation& e) { return Value::of(evaluated(nodes, e)); };
  }

  /// The item began at the token `start`. Each turn costs a step for each byte of the whole.
  Node comprehension(Node item, size_t start, const std::set<std::string>& outer_names) {
    expect("for");
    std::string variable(peek());
    ++next_;
    expect("in");
    Node source = logical("or");
    Node filter = take("if") ? logical("or") : constant({int64_t{1}});
    if (!outer_names.contains(variable)) free_names_.erase(variable);
    size_t cost = 0;
    for (size_t token = start; token < next_; ++token) cost += tokens_[token].size();
    return [item = std::move(item), variable, source, filter, cost](Evaluation& e) {
      Value::List kept;
      for (const Value all = counted(source(e), e); const Value& each : all.list()) {
        spend(cost, e);
        e.loop_variables.emplace_back(variable, each);
        if (filter(e).is_true()) kept.push_back(item(e));
        e.loop_variables.pop_back();
      }
      return Value::of(std::move(kept));
    };
  }

  Node call(std::string name) {
    for (const std::string_view module : {"math.", "np.", "numpy."}) {
      if (name.starts_with(module)) name.erase(0, module.size());
    }
    bool is_comprehension = false;
    std::vector<Node> arguments = separated(")", is_comprehension);
    return [function = function_named(name, arguments.size()), arguments](Evaluation& e) {
      return counted(function(evaluated(arguments, e)), e);
    };
  }

  std::set<std::string>& free_names_;
  std::vector<std::string> tokens_;
  size_t next_ = 0;
  int depth_ = 0;
};

template <class Work>
auto quoting(const std::string& text, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    constexpr size_t kMostQuoted = 200;
    size_t end = std::min(text.size(), kMostQuoted);
    while (end < text.size() && (text[end] & 0xC0) == 0x80) ++end;  // All of a UTF-8 character.
    fail(error.code(), "in '{}{}': {}", text.substr(0, end), end < text.size() ? "..." : "", error.what());
  }
}

}  // namespace

Formula::Formula(std::string_view text)
    : text_(text), root_(quoting(text_, [&] { return FormulaParser(text, free_names_).whole(); })) {}

Value Formula::operator()(const Names& names) const {
  Evaluation evaluation{names};
  return quoting(text_, [&] { return root_(evaluation); });
}

int64_t Formula::integer(const Names& names) const {
  const Value value = (*this)(names);
  return quoting(text_, [&] { return value.integer(); });
}

void Formula::check_names(const Names& names) const {
  for (const std::string& name : free_names_) {
    if (find_value(names, name) == nullptr) quoting(text_, [&] { refuse_name(name, names); });
  }
}

}  // namespace warptune::spec
