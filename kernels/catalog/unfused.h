// A pair of products as two launches, with the intermediate in the workspace. A mixture of experts is such a pair,
// with a sort before it and a sum after it.
//
// Its candidates are made of two others. The family is "FIRST+SECOND", and each key starts with "first." or "second.".
#pragma once

#include <array>
#include <optional>

#include "kernels/family/family.h"
#include "warptune/v1/results.pb.h"

namespace warptune::kernels::unfused {

template <class T>
using Both = std::array<T, 2>;

inline bool is_family(std::string_view family) { return family.find('+') != std::string_view::npos; }

/// Whether the two products stand between a sort and a sum, which are kernels of neither.
bool is_mixture(std::string_view family);

/// The two problems to choose kernels for: those of the largest slice. Empty for a problem that is no pair, or whose
/// workspace is too small.
std::optional<Both<v1::Problem>> products_of(const v1::Problem& problem);

v1::Candidate join(const v1::Problem& pair, const Both<v1::Candidate>& parts);
Both<v1::Candidate> split(std::string_view family, std::string_view config);

/// The best-predicted kernel of each product.
std::optional<v1::Candidate> best(const v1::Problem& problem, const v1::Device& device);

/// Whether the problem is a pair, and every key of `config` names one of the two launches.
bool suits(const v1::Problem& problem, std::string_view config);

const Family& family();

}  // namespace warptune::kernels::unfused
