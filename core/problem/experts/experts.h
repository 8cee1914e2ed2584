// Products whose groups of rows have sizes that only the device knows, and the layers that are made of them.
#pragma once

#include <cstdint>
#include <vector>

#include "core/problem/fields.h"
#include "core/problem/subproblem.h"

namespace warptune {

inline constexpr int64_t kMaxExperts = 1024;

/// Reads the key `experts`.
int64_t read_expert_count(const Fields& fields, std::string_view remedy);

/// The sizes of the groups that a problem is tuned on. They add up to `rows`, and some are six times others.
std::vector<int64_t> tuned_group_sizes(int64_t rows, int64_t experts);

/// The share of those that are not empty.
double share_of_experts_used(int64_t rows, int64_t experts);

/// The least traffic of a problem that has so many rows in such groups. It reads only the weights that it uses.
double bytes_with_used_experts(const v1::Problem& problem, int64_t rows);

/// What rounding a matrix of activations to e4m3 takes of the workspace.
int64_t rounded_bytes(int64_t rows, int64_t columns);

/// Throws kInvalidArgument unless a `grouped` or `moe` problem has types that its kernels take.
void check_expert_types(const v1::Problem& problem);

/// Where a mixture's steps keep what they pass on, in bytes from the start of its intermediate. An *entry* is one of a
/// token's routes, and a *row* is an entry's place once they are sorted by expert.
struct MixtureLayout {
  static constexpr int64_t kMostSorters = 64;

  explicit MixtureLayout(const v1::Moe& moe);

  int64_t hidden_pitch, inner_pitch;  ///< In elements.
  int64_t ends = 0;                   ///< An i32 for each expert.
  int64_t counts;                     ///< The same for each block that sorts.
  int64_t token_of_row, row_of_entry;
  int64_t activations, results;  ///< The outputs of the two products, by row.
  int64_t bytes;
};

/// The two `grouped` problems of a mixture. The first gathers its tokens, and applies the activation.
Subproblem gate_and_up_of(const v1::Problem& moe);
Subproblem down_of(const v1::Problem& moe);

}  // namespace warptune
