#include "core/spec/formula.h"

#include <algorithm>
#include <ranges>

#include "core/base/error_context.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"

namespace warptune::spec {

struct HostFormula::Evaluation {
  const Names& names;
  Names loop_variables;
  size_t steps = 0;
};

namespace {

using Node = HostFormula::Node;
using Evaluation = HostFormula::Evaluation;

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

/// Lists share their items, so a value may be far larger than the work of making it. Each item costs a step.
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

Value::List evaluated(std::span<const Node> nodes, Evaluation& evaluation) {
  Value::List values;
  for (const Node& node : nodes) values.push_back(node(evaluation));
  return values;
}

Node constant(Value value) {
  return [value = std::move(value)](Evaluation&) { return value; };
}

/// Turns the tree of expr::parse_formula into closures, because a constraint is evaluated millions of times.
class ClosureCompiler {
 public:
  explicit ClosureCompiler(std::set<std::string>& free_names) : free_names_(free_names) {}

  Node compile(const v1::Expr& expr) {
    if (!expr.has_call()) return leaf(expr);
    const std::string& kind = expr.call().function();
    if (kind == "call") return function_call(expr.call().arguments());
    if (kind == "compare") return comparisons(expr.call().arguments());
    if (kind == "for") return comprehension(expr.call().arguments());
    return operation(kind, compile_from(0, expr.call().arguments()));
  }

 private:
  using Children = google::protobuf::RepeatedPtrField<v1::Expr>;

  std::vector<Node> compile_from(int first, const Children& children) {
    std::vector<Node> nodes;
    for (int n = first; n < children.size(); ++n) nodes.push_back(compile(children[n]));
    return nodes;
  }

  Node leaf(const v1::Expr& expr) {
    if (!expr.has_name()) return constant(expr.has_real() ? Value{expr.real()} : Value{expr.integer()});
    const std::string& name = expr.name();
    if (name[0] == '\'' || name[0] == '"') return constant({name.substr(1, name.size() - 2)});
    if (name == "True" || name == "true") return constant({int64_t{1}});
    if (name == "False" || name == "false") return constant({int64_t{0}});
    free_names_.insert(name);
    return [name](Evaluation& e) {
      const Value* value = find_value(e.loop_variables, name);
      if (value == nullptr) value = find_value(e.names, name);
      if (value == nullptr) refuse_name(name, e.names);
      return counted(*value, e);
    };
  }

  static Node operation(const std::string& kind, std::vector<Node> operands) {
    if (kind == "list") return [x = std::move(operands)](Evaluation& e) { return Value::of(evaluated(x, e)); };
    if (kind == "if") return [x = std::move(operands)](Evaluation& e) { return x[x[0](e).is_true() ? 1 : 2](e); };
    if (kind == "not") return [x = std::move(operands)](Evaluation& e) { return Value{int64_t{!x[0](e).is_true()}}; };
    if (kind == "and" || kind == "or") {
      return [x = std::move(operands), is_or = kind == "or"](Evaluation& e) {
        Value left = x[0](e);
        return left.is_true() == is_or ? std::move(left) : x[1](e);
      };
    }
    if (operands.size() == 1) operands.insert(operands.begin(), constant({}));  // -x is 0 - x.
    return [x = std::move(operands), apply = operator_named(kind), is_new = kind != "index"](Evaluation& e) {
      const Value left = x[0](e);
      Value result = apply(left, x[1](e));
      if (is_new) spend_on(result, e);
      return result;
    };
  }

  Node comparisons(const Children& children) {
    std::vector<std::pair<Operator, Node>> links;
    for (int n = 1; n < children.size(); ++n)
      links.emplace_back(operator_named(children[n].call().function()), compile(children[n].call().arguments(0)));
    return [first = compile(children[0]), links = std::move(links)](Evaluation& e) {
      Value left = first(e);
      for (const auto& [holds, operand] : links) {
        Value right = operand(e);
        if (!holds(left, right).is_true()) return Value{int64_t{0}};
        left = std::move(right);
      }
      return Value{int64_t{1}};
    };
  }

  /// Each iteration costs a step for each byte of the comprehension.
  Node comprehension(const Children& children) {
    const std::string& variable = children[0].name();
    const bool is_free_outside = free_names_.contains(variable);
    Node node = [variable, item = compile(children[1]), source = compile(children[2]), filter = compile(children[3]),
                 cost = children[4].integer()](Evaluation& e) {
      Value::List kept;
      for (const Value all = counted(source(e), e); const Value& each : all.list()) {
        spend(cost, e);
        e.loop_variables.emplace_back(variable, each);
        if (filter(e).is_true()) kept.push_back(item(e));
        e.loop_variables.pop_back();
      }
      return Value::of(std::move(kept));
    };
    if (!is_free_outside) free_names_.erase(variable);
    return node;
  }

  Node function_call(const Children& children) {
    std::string name = children[0].name();
    for (const std::string_view module : {"math.", "np.", "numpy."}) {
      if (name.starts_with(module)) name.erase(0, module.size());
    }
    return [function = function_named(name, children.size() - 1), arguments = compile_from(1, children)](
               Evaluation& e) { return counted(function(evaluated(arguments, e)), e); };
  }

  std::set<std::string>& free_names_;
};

std::string error_context_of(std::string_view text) {
  constexpr size_t kMostQuoted = 200;
  size_t end = std::min(text.size(), kMostQuoted);
  while (end < text.size() && (text[end] & 0xC0) == 0x80) ++end;  // A UTF-8 character is quoted whole.
  return fmt::format("in '{}{}'", text.substr(0, end), end < text.size() ? "..." : "");
}

}  // namespace

HostFormula::HostFormula(std::string_view text) : error_context_(error_context_of(text)) {
  const v1::Expr tree = expr::parse_formula(text);
  root_ = with_context(error_context_, [&] { return ClosureCompiler(free_names_).compile(tree); });
}

Value HostFormula::operator()(const Names& names) const {
  Evaluation evaluation{names};
  return with_context(error_context_, [&] { return root_(evaluation); });
}

int64_t HostFormula::integer(const Names& names) const {
  const Value value = (*this)(names);
  return with_context(error_context_, [&] { return value.integer(); });
}

void HostFormula::check_names(const Names& names) const {
  for (const std::string& name : free_names_) {
    if (find_value(names, name) == nullptr) with_context(error_context_, [&] { refuse_name(name, names); });
  }
}

}  // namespace warptune::spec
