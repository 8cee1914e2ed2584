// A pair of products as two launches, with the intermediate in the workspace.
//
// Its candidates are made of two others. The family is "FIRST+SECOND", and each key starts with "first." or "second.".
#pragma once

#include <array>
#include <optional>

#include "kernels/family/plan.h"
#include "warptune/v1/results.pb.h"

namespace warptune::kernels::unfused {

template <class T>
using Both = std::array<T, 2>;

inline bool is_family(std::string_view family) { return family.find('+') != std::string_view::npos; }

/// The two problems to choose kernels for: those of the largest slice. Empty for a problem that is no pair, or whose
/// workspace is too small.
std::optional<Both<v1::Problem>> products_of(const v1::Problem& problem);

v1::Candidate join(const v1::Problem& pair, const Both<v1::Candidate>& parts);
Both<v1::Candidate> split(std::string_view family, std::string_view config);

/// The best-predicted kernel of each product.
std::optional<v1::Candidate> best(const v1::Problem& problem, const v1::Device& device);

// As in catalog.h.
v1::Candidate complete(const v1::Problem& pair, const v1::Device& device, std::string_view family,
                       std::string_view config);
void build(const v1::Problem& pair, const v1::Device& device, const v1::Candidate& candidate, Plan& plan);
std::string revision_of(std::string_view family);

}  // namespace warptune::kernels::unfused
