#pragma once

#include "core/launch/vendor/cublaslt_api.h"
#include "kernels/ops/vendor/cublaslt.h"

namespace warptune::test {

inline constexpr uint64_t kLibraryVersion = 130000;

/// A cuBLASLt candidate that can be planned but not run: each attribute of its algorithm is `value`.
inline v1::Candidate library_candidate(uint32_t value, int64_t workspace_bytes = 0) {
  v1::CublasLtStep call;
  for (int attribute = 0; attribute < launch::lt::kAttributeCount; ++attribute) {
    (*call.mutable_algorithm())[attribute] = value;
  }
  return kernels::cublaslt::candidate_of(call, workspace_bytes, kLibraryVersion);
}

}  // namespace warptune::test
