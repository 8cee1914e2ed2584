#pragma once

#include "kernels/family/own_family.h"
#include "kernels/ops/contract/groups.h"

namespace warptune::kernels {

/// The Hopper main loop, with tensor maps of five dimensions.
OwnFamily hopper_contract_family();

/// The portable main loop, with a loader that takes any strides.
OwnFamily portable_contract_family();

/// Whether a family's loader reads an operand well where it lies.
using ReadsWell = bool (*)(const v1::Problem& problem, size_t operand);

bool tma_reads_well(const v1::Problem& problem, size_t operand);
bool copies_read_well(const v1::Problem& problem, size_t operand);

/// The same kernel, after transposing steps that bring awkward tensors through the workspace.
OwnFamily with_transposing(std::string_view name, const OwnFamily& in_place, ReadsWell reads_well);

}  // namespace warptune::kernels
