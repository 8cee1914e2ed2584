// What the families for packed weights share on the host.
#pragma once

#include <string>

#include "kernels/epilogue/product.h"
#include "kernels/ops/packed/config.h"

namespace warptune::kernels {

gpu::PanelFormat panel_format_of(const v1::Packing& packing);

/// That value as device code.
std::string panel_format_source(const v1::Packing& packing);

/// The product with its weights seen as a dense matrix of the activations' type, which has no address.
Product packed_product(const v1::Problem& problem, const Panel& panel);

/// Adds the facts that declare_packed_facts() names, and counts the weights' bytes as they are packed.
void add_packed_facts(const v1::Problem& problem, Values& facts);

/// Also requires that the product sums over the weights' inputs.
Space declare_packed_facts();

}  // namespace warptune::kernels
