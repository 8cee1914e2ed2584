// The expression language: its text form. docs/problems.md gives its meaning.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "warptune/v1/problem.pb.h"

namespace warptune::expr {

/// A level of a tree is two nested messages, and protobuf refuses to read more than 100 of those.
inline constexpr int kMaxDepth = 40;
inline constexpr int kMaxNodes = 512;

/// What the place where an expression stands allows in it.
struct Scope {
  /// A search space's dialect: nothing that gives a float, and `ceil_div` and `round_up` besides.
  bool integers_only = false;

  /// Sees each name and element as it is read, and may rewrite it. An Error that it throws gets the caret.
  std::function<void(v1::Expr& leaf)> resolve;
};

/// Throws kInvalidArgument, with the text and a caret under the mistake. Bare names come back as Expr.name.
/// No literal in the tree is negative: -1 is a negation.
v1::Expr parse(std::string_view text, const Scope& scope = {});

/// The canonical spelling, which parses back to the same tree.
/// Throws kInvalidArgument for a tree that no text spells, so it may be given one from a request.
std::string format(const v1::Expr& expr);

/// Calls `visit` on each node that is not a call, from left to right. This is the "order of first use".
void for_each_leaf(const v1::Expr& expr, const std::function<void(const v1::Expr&)>& visit);

/// Whether a leaf is this bare name.
inline bool uses_name(const v1::Expr& expr, std::string_view name) {
  bool found = false;
  for_each_leaf(expr, [&](const v1::Expr& leaf) { found |= leaf.name() == name; });
  return found;
}

}  // namespace warptune::expr
