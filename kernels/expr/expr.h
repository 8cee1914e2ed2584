// The expression language: its text form. docs/problems.md gives its meaning.
#pragma once

#include <string>
#include <string_view>

#include "warptune/v1/problem.pb.h"

namespace warptune::expr {

/// Throws kInvalidArgument, with the text and a caret under the mistake. Bare names come back as Expr.name.
v1::Expr parse(std::string_view text);

/// The canonical spelling, which parses back to the same tree.
std::string format(const v1::Expr& expr);

}  // namespace warptune::expr
