// Which inputs an expression ignores, as far as the coordinates alone tell: `where(j <= i, x, 0)` has no use for `x`
// above the diagonal. Kernels then neither load nor compute them there.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "warptune/v1/problem.pb.h"

namespace warptune::expr {

/// In a condition on a box, "i" is the least value of that coordinate, and "i" with this after it the greatest.
inline constexpr char kGreatestMark = '\'';

inline bool is_sum(const v1::Expr& leaf) { return leaf.name() == "acc" || leaf.name() == "acc2"; }

/// A condition on a box of `coordinates` that is false only if no element's value depends on a leaf that `is_input`
/// accepts. Empty if no box can be ruled out. Any other name may have any value in the box.
std::optional<v1::Expr> condition_of_use(const v1::Expr& expr, std::span<const std::string> coordinates,
                                         const std::function<bool(const v1::Expr& leaf)>& is_input);

}  // namespace warptune::expr
