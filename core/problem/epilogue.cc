#include "core/problem/epilogue.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"
#include "core/expr/functions.h"
#include "core/expr/lexer.h"
#include "core/problem/layout.h"
#include "core/problem/operation.h"
#include "core/problem/problem.h"
#include "core/problem/words.h"

namespace warptune {
namespace {

template <class Names>
bool has_name(const Names& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool is_indexed_by(const v1::Expr::Element& element, const std::vector<std::string>& coordinates) {
  return std::equal(element.coordinates().begin(), element.coordinates().end(), coordinates.begin(), coordinates.end());
}

/// Checks the leaves of one problem's expressions as they are read, and turns bare tensors into elements.
class LeafResolver {
 public:
  LeafResolver(const v1::Problem& problem, const std::vector<std::string>& listed_scalars)
      : problem_(problem), coordinates_(coordinates_of(problem)), listed_scalars_(listed_scalars) {
    for (const std::string& name : listed_scalars) {
      if (!expr::is_name(name)) {
        fail(Code::kInvalidArgument, "'{}' cannot name a scalar; write names only, as in scalars=low,high", name);
      }
      check_free(name);
    }
  }

  /// An expression for each element of a tensor with these extents.
  v1::Expr read(const std::string& text, std::vector<int64_t> extents) {
    extents_ = std::move(extents);
    elements_.clear();
    return expr::parse(text, {.resolve = [&](v1::Expr& leaf) { resolve(leaf); }});
  }

  [[nodiscard]] bool is_scalar(const std::string& name) const {
    return is_builtin_scalar(name) || has_name(listed_scalars_, name);
  }

  [[nodiscard]] const std::vector<int64_t>& shape(const std::string& tensor) const { return shapes_.at(tensor); }

 private:
  void resolve(v1::Expr& leaf) {
    if (leaf.has_name()) {
      const std::string name = leaf.name();
      if (name == "acc" && has_accumulator(problem_)) return;
      if (has_name(coordinates_, name)) return check_countable(name);
      const Form form = form_of(problem_);
      if (name == "acc2" && (form == Form::kGemm || form == Form::kPacked || form == Form::kGrouped))
        return count(elements_, name, kMaxEpilogueElements, "tensor elements");
      if (is_scalar(name)) return count(scalars_, name, kMaxScalars, "scalars");
      leaf.mutable_element()->set_tensor(name);
      for (const std::string& coordinate : coordinates_) leaf.mutable_element()->add_coordinates(coordinate);
    }
    const std::string& name = leaf.element().tensor();
    if (is_scalar(name)) fail(Code::kInvalidArgument, "{} is a scalar and takes no index; remove the brackets", name);
    check_free(name);
    const std::vector<int64_t> shape = shape_read_by(leaf.element());
    const std::vector<int64_t>& first = shapes_.try_emplace(name, shape).first->second;
    if (first != shape) {
      fail(Code::kInvalidArgument, "{} has shape [{}] here and [{}] before; give the two tensors different names", name,
           format_extents(shape), format_extents(first));
    }
    if (name == problem_.inplace() && !is_indexed_by(leaf.element(), coordinates_)) {
      fail(Code::kInvalidArgument, "inplace={0} overwrites {0}, so it can be read only as {0}[{1}]", name,
           join(coordinates_, ","));
    }
    count(elements_, expr::format(leaf), kMaxEpilogueElements, "tensor elements");
  }

  static void count(std::set<std::string>& seen, const std::string& item, size_t limit, std::string_view what) {
    seen.insert(item);
    if (seen.size() > limit)
      fail(Code::kInvalidArgument, "an expression may use {} different {}; use fewer", limit, what);
  }

  void check_countable(const std::string& coordinate) const {
    const int64_t extent = extents_[std::ranges::find(coordinates_, coordinate) - coordinates_.begin()];
    if (extent <= std::numeric_limits<int32_t>::max()) return;
    fail(Code::kInvalidArgument, "{} runs to {}, and as a value it must be under 2^31; give the shape another axis",
         coordinate, extent);
  }

  /// Throws if a tensor or a scalar cannot have this name.
  void check_free(const std::string& name) const {
    if (name == output_of(problem_).name()) {
      fail(Code::kInvalidArgument,
           "an expression cannot read the output {}; read another tensor, such as c, and add inplace=c", name);
    }
    for (const v1::Tensor& operand : problem_.tensors()) {
      if (name != operand.name()) continue;
      fail(Code::kInvalidArgument, "an expression cannot read the operand {}; write acc, or use another name", name);
    }
    if (lower_case(name) == "acc" && !has_accumulator(problem_))
      fail(Code::kInvalidArgument, "this {} problem has no product acc; use another name", operation_of(problem_).name);
    if (has_name(operation_of(problem_).summed_coordinates(problem_), name))
      fail(Code::kInvalidArgument, "{} is summed over, so an epilogue cannot use it; give a tensor another name", name);
    if (lower_case(name) == "acc") fail(Code::kInvalidArgument, "acc is the product; write it bare and in lower case");
    if (lower_case(name) == "acc2") {
      fail(Code::kInvalidArgument,
           "acc2 is the product of a and b2, in a gemm without hidden=; there, write it bare and in lower case");
    }
    if (has_name(coordinates_, name)) fail(Code::kInvalidArgument, "{} is a coordinate; use another name", name);
    if (has_name(operation_of(problem_).reserved_coordinates, name)) fail_for_coordinate(name);
    if (name == "stream" || name == "workspace") {
      fail(Code::kInvalidArgument, "{} is an argument of every launch; use another name", name);
    }
    for (const expr::Function& function : expr::all_functions()) {
      if (name != function.name) continue;
      fail(Code::kInvalidArgument, "{0} is a function; call it, as in {0}(...), or use another name", name);
    }
  }

  [[nodiscard]] std::vector<int64_t> shape_read_by(const v1::Expr::Element& element) const {
    std::vector<int64_t> shape;
    std::set<std::string> seen;
    for (const std::string& coordinate : element.coordinates()) {
      const auto axis = std::find(coordinates_.begin(), coordinates_.end(), coordinate);
      if (axis == coordinates_.end()) fail_for_coordinate(coordinate);
      if (!seen.insert(coordinate).second) {
        fail(Code::kInvalidArgument, "{0} is indexed by {1} twice; for a diagonal write {0}[{1}] and give {0}.strides",
             element.tensor(), coordinate);
      }
      shape.push_back(extents_[axis - coordinates_.begin()]);
    }
    return shape;
  }

  [[noreturn]] void fail_for_coordinate(const std::string& name) const {
    fail(Code::kInvalidArgument, "this problem has no coordinate '{}'; use one of {}", name, join(coordinates_, ", "));
  }

  const v1::Problem& problem_;
  std::vector<std::string> coordinates_;
  std::vector<std::string> listed_scalars_;
  std::vector<int64_t> extents_;
  std::map<std::string, std::vector<int64_t>> shapes_;
  std::set<std::string> elements_;
  std::set<std::string> scalars_;
};

/// A mixture's activation calls its two products `gate` and `up`. They are kept as `acc` and `acc2`.
v1::Expr read_gated_activation(const std::string& text) {
  const auto resolve = [](v1::Expr& leaf) {
    if (leaf.name() == "gate") leaf.set_name("acc");
    if (leaf.name() == "up") leaf.set_name("acc2");
    if (leaf.name() != "acc" && leaf.name() != "acc2")
      fail(Code::kInvalidArgument, "a moe's activation reads only gate and up; write any other value as a number");
  };
  v1::Expr activation = expr::parse(text, {.resolve = resolve});
  if (!expr::uses_name(activation, "acc") || !expr::uses_name(activation, "acc2"))
    fail(Code::kInvalidArgument, "a moe's activation must read both gate and up, as silu(gate) * up does");
  return activation;
}

v1::Expr read_activation(const Fields& fields, const v1::Problem& problem, LeafResolver& resolver) {
  const std::optional<std::string> text = fields.find("activation");
  if (problem.has_moe()) return read_gated_activation(text.value_or("silu(gate) * up"));
  if (!is_chain(form_of(problem))) {
    if (!text) return expr::parse("acc");
    fail(Code::kInvalidArgument, "an activation stands between two products; add hidden=, or write epilogue=");
  }
  v1::Expr activation = resolver.read(text.value_or("acc"), intermediate_extents_of(problem));
  expr::for_each_leaf(activation, [&](const v1::Expr& leaf) {
    if (!leaf.has_element() || leaf.element().tensor() != problem.inplace()) return;
    fail(Code::kInvalidArgument, "inplace={0} overwrites {0}, so the activation cannot read it", problem.inplace());
  });
  return activation;
}

}  // namespace

void read_epilogue(const Fields& fields, v1::Problem& problem) {
  problem.set_inplace(fields.find("inplace").value_or(""));
  const std::vector<std::string> listed_scalars = split_list(fields.find("scalars").value_or(""), ",");
  LeafResolver resolver(problem, listed_scalars);
  v1::Expr activation = read_activation(fields, problem, resolver);
  v1::Expr epilogue =
      resolver.read(fields.find(operation_of(problem).expression_key).value_or("acc"), extents_of(problem));

  // The order comes from the tree and not from the text, where `x if c else y` names them in another.
  std::vector<std::string> tensors;
  const auto note = [&](const v1::Expr& leaf) {
    if (leaf.has_element() && !has_name(tensors, leaf.element().tensor())) tensors.push_back(leaf.element().tensor());
    if (resolver.is_scalar(leaf.name()) && !has_name(problem.scalars(), leaf.name())) problem.add_scalars(leaf.name());
  };
  expr::for_each_leaf(activation, note);
  expr::for_each_leaf(epilogue, note);
  for (const std::string& name : tensors) add_operand(problem, name, resolver.shape(name));
  for (const std::string& name : listed_scalars) {
    if (has_name(problem.scalars(), name)) continue;
    fail(Code::kInvalidArgument, "no expression uses the scalar '{}'; remove it from scalars=", name);
  }
  if (has_name(coordinates_of(problem), problem.inplace()))
    fail(Code::kInvalidArgument, "{} is a coordinate here; give the tensor another name", problem.inplace());
  if (!problem.inplace().empty() && !has_name(tensors, problem.inplace())) {
    fail(Code::kInvalidArgument,
         "inplace={0} names no tensor of the {1}; write, for example, {1}=\"{2} + c\" inplace=c", problem.inplace(),
         operation_of(problem).expression_key, has_accumulator(problem) ? "acc" : "x");
  }
  if (activation.name() != "acc") *problem.mutable_activation() = std::move(activation);
  if (epilogue.name() != "acc") *problem.mutable_epilogue() = std::move(epilogue);
}

std::string format_epilogue(v1::Expr epilogue, const v1::Problem& problem) {
  expr::rewrite_leaves(epilogue, [&, coordinates = coordinates_of(problem)](v1::Expr& leaf) {
    if (problem.has_moe() && leaf.has_name()) leaf.set_name(leaf.name() == "acc" ? "gate" : "up");
    if (!leaf.has_element() || !is_indexed_by(leaf.element(), coordinates)) return;
    leaf.set_name(std::string(leaf.element().tensor()));  // A copy, since the name replaces the element.
  });
  return expr::format(epilogue);
}

}  // namespace warptune
