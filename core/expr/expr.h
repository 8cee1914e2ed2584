// Parses and prints expressions. docs/problems.md describes epilogues, and docs/custom-kernels.md formulas.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "warptune/v1/problem.pb.h"

namespace warptune::expr {

/// A level of a tree is two nested messages, and protobuf refuses to read more than 100 of those.
inline constexpr int kMaxDepth = 40;
inline constexpr int kMaxNodes = 512;

/// What an expression may contain.
struct Scope {
  /// Search spaces set this. It refuses whatever gives a float, and adds `ceil_div` and `round_up`.
  bool integers_only = false;

  /// Is called on each name and element, and may rewrite it. An Error that it throws gets a caret under that leaf.
  std::function<void(v1::Expr& leaf)> resolve;
};

/// Throws kInvalidArgument, with the text and a caret under the mistake. Bare names come back as Expr.name.
/// No literal in the tree is negative: -1 is a negation.
v1::Expr parse(std::string_view text, const Scope& scope = {});

/// Parses a spec's formula, and throws as `parse` does. True, False and strings with their quotes come back as names.
/// Besides the operators, the tree has these calls:
///
///   f(x, y)                  call(f, x, y)
///   [x, y] and (x, y)        list(x, y)
///   x[i]                     index(x, i)
///   x if c else y            if(c, x, y)
///   x < y <= z               compare(x, <(y), <=(z))
///   [x for v in list if c]   for(v, x, list, c, the length of its tokens in bytes)
v1::Expr parse_formula(std::string_view text);

/// Returns the canonical spelling, which parses back to the same tree.
/// Throws kInvalidArgument for a tree that no text spells, so it may be given one from a request.
std::string format(const v1::Expr& expr);

/// Returns the shortest digits that read back as the same double, and never as an integer.
std::string format_real(double value);

/// Calls `visit` on each node that is not a call, from left to right. This is the "order of first use".
void for_each_leaf(const v1::Expr& expr, const std::function<void(const v1::Expr&)>& visit);

/// The same, but `rewrite` may replace the leaf.
void rewrite_leaves(v1::Expr& expr, const std::function<void(v1::Expr&)>& rewrite);

bool any_leaf(const v1::Expr& expr, const std::function<bool(const v1::Expr&)>& accepts);

/// Whether any leaf is this bare name.
inline bool uses_name(const v1::Expr& expr, std::string_view name) {
  return any_leaf(expr, [&](const v1::Expr& leaf) { return leaf.name() == name; });
}

}  // namespace warptune::expr
