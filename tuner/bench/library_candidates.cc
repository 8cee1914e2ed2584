#include "tuner/bench/library_candidates.h"

#include "core/launch/vendor/libraries.h"
#include "kernels/ops/vendor/cublaslt.h"
#include "kernels/ops/vendor/cudnn.h"

namespace warptune::tuner {
namespace {

constexpr int kCublasLtCandidates = 8;
constexpr int kCudnnCandidates = 12;

}  // namespace

std::vector<v1::Candidate> library_candidates(const v1::Problem& problem, unsigned long long context_id) {
  std::vector<v1::Candidate> candidates;
  // A library is opened only for a problem that it has a call for.
  const auto ask = [&](const auto& call, auto find_version, auto choose, int count, auto candidate_of) {
    const std::optional<uint64_t> version = call ? find_version() : std::nullopt;
    if (!version) return;
    for (const auto& choice : choose(problem, *call, context_id, count)) {
      candidates.push_back(candidate_of(choice.call, choice.workspace_bytes, *version));
    }
  };
  ask(kernels::cublaslt::call_for(problem), launch::cublaslt_version, launch::cublaslt_choices, kCublasLtCandidates,
      kernels::cublaslt::candidate_of);
  ask(kernels::cudnn::call_for(problem), launch::cudnn_version, launch::cudnn_choices, kCudnnCandidates,
      kernels::cudnn::candidate_of);
  return candidates;
}

}  // namespace warptune::tuner
