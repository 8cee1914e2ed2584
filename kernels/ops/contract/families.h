#pragma once

#include "kernels/family/family.h"
#include "kernels/ops/contract/groups.h"

namespace warptune::kernels {

/// The Hopper main loop, with tensor maps of five dimensions.
Family hopper_contract_family();

/// The portable main loop, with a loader that takes any strides.
Family portable_contract_family();

/// Whether a family's loader reads an operand well where it lies.
using ReadsWell = bool (*)(const v1::Problem& problem, size_t operand);

bool tma_reads_well(const v1::Problem& problem, size_t operand);
bool copies_read_well(const v1::Problem& problem, size_t operand);

/// The same kernel, after transposing steps that bring awkward tensors through the workspace.
Family with_transposing(std::string_view name, const Family& in_place, ReadsWell reads_well);

}  // namespace warptune::kernels
