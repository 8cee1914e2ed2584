// The families of own kernels, by operation. catalog/own_families.cc registers them.
#pragma once

#include "kernels/ops/contract/groups.h"
#include "kernels/ops/gemm/product_family.h"

namespace warptune::kernels {

// One matrix product.

/// TMA and wgmma, for 8-bit, 16-bit and tf32 operands.
ProductFamily hopper_product_family();

/// The same for a GEMM, which is cut into panels if the copies of its operands do not fit in the workspace.
OwnFamily hopper_gemm_family();

/// The same kernel, with an operand of f32 transposed in registers instead of by a copy.
ProductFamily hopper_gemm_tf32_family();

/// The same kernel with producers that load through their registers, for operands that TMA cannot read.
ProductFamily hopper_gemm_any_family();

/// cp.async with mma.sync or FMA, for every type and any strides, on sm_80 and later.
ProductFamily portable_gemm_family();

/// Plain multiply-adds, for products with very few rows, columns or terms.
ProductFamily gemv_family();

// Convolutions.

/// The Hopper main loop with TMA's im2col loads.
OwnFamily hopper_conv_family();

/// The same kernel for a strided data gradient with its channels first, which it writes by way of the workspace.
OwnFamily hopper_conv_staged_family();

/// The Hopper main loop with producers that load through their registers, at any strides.
OwnFamily hopper_conv_any_family();

/// wgmma on strips of pixels with their halos, for a stride of 1.
OwnFamily hopper_strips_family();

/// A TMA pipeline of tiles with their halos, for depthwise layers, groups of 8 to 32 channels, and images.
OwnFamily hopper_depthwise_family();
OwnFamily hopper_grouped_family();
OwnFamily hopper_image_family();

/// mma.sync on tiles with their halos, for groups of 8 to 32 channels.
OwnFamily grouped_conv_family();

/// mma.sync on tiles with their halos, for inputs of up to 4 channels.
OwnFamily image_conv_family();

/// Plain multiply-adds without tensor cores, for depthwise layers and small groups.
OwnFamily direct_conv_family();

/// Plain multiply-adds for depthwise layers whose channels come first.
OwnFamily planes_conv_family();

/// The portable main loop with a loader that takes any strides.
OwnFamily portable_conv_family();

/// Lets a family that reads only dense images take a convolution that gathers. The pixels are first copied into the
/// workspace, as many images at a time as fit there.
OwnFamily with_gathering(const OwnFamily& dense);

// Products of one input, side by side in one output.

/// The Hopper main loop, whose loader takes each tile of weights from the part that holds it.
OwnFamily hopper_joined_family();
/// The family with a step for each part. It keeps its name.
OwnFamily part_by_part(const ProductFamily& kernels);

// Products with packed weights.

/// The Hopper main loop, whose consumers unpack the weights in their registers. The form may be the gated one.
/// What becomes of the rows after the last group. A mixture never reads them.
enum class Rest { kFilled, kLeft };
OwnFamily hopper_experts_family(Rest rest = Rest::kFilled);
OwnFamily portable_experts_family(Form form, Rest rest = Rest::kFilled);
OwnFamily hopper_ragged_sum_family();

OwnFamily hopper_packed_family(Form form);
OwnFamily hopper_scaled_family(Form form);
/// mma.sync straight from global memory, for few tokens, on sm_80 and later.
OwnFamily portable_packed_family();
/// A step that unpacks the weights into the workspace, and then a dense family.
OwnFamily after_unpacking(std::string_view name, const ProductFamily& kernels);

// Two products in one launch.

/// A GEMM whose epilogue reads a second product of the same input.
OwnFamily hopper_gated_family();

/// A GEMM or a convolution, its activation, and a product with second weights.
OwnFamily hopper_gemm_chain_family();
OwnFamily hopper_conv_chain_family();

// Elementwise expressions.

/// Takes any strides, and works straight from and to registers.
OwnFamily elementwise_family();

/// Passes the transposed operands through shared memory.
OwnFamily elementwise_tiled_family();

// Contractions.

/// The Hopper main loop, with tensor maps of five dimensions.
OwnFamily hopper_contract_family();

/// The same for those problems of a form that `modes_of` turns into contractions.
OwnFamily hopper_contract_family_for(Form form, std::optional<ModeProduct> (*modes_of)(const v1::Problem&));

/// The portable main loop, with a loader that takes any strides.
OwnFamily portable_contract_family();

/// Whether a family's loader reads an operand well where it lies.
using ReadsWell = bool (*)(const v1::Problem& problem, size_t operand);

bool tma_reads_well(const v1::Problem& problem, size_t operand);
bool copies_read_well(const v1::Problem& problem, size_t operand);

/// The same kernel, after transposing steps that bring awkward tensors through the workspace.
OwnFamily with_transposing(std::string_view name, const OwnFamily& in_place, ReadsWell reads_well);

}  // namespace warptune::kernels
