// A mixture of experts: it sorts the routes, runs two grouped products, and adds up each token's results.
#pragma once

#include <array>
#include <string>

#include "kernels/family/plan.h"
#include "warptune/v1/results.pb.h"

namespace warptune::kernels {

/// Adds the steps. `products` are candidates of gate_and_up_of() and of down_of().
void build_mixture(const v1::Problem& moe, const v1::Device& device, const std::array<v1::Candidate, 2>& products,
                   Plan& plan);

/// The hash of the device code before and after the products.
const std::string& mixture_revision();

}  // namespace warptune::kernels
