// From a problem to its candidates and their launches, whichever family they belong to. Thread-safe, and needs no GPU.
// A custom problem has no cost model, so only complete() and what follows it take one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernels/family/plan.h"
#include "warptune/v1/results.pb.h"

namespace warptune::kernels {

/// The own kernels that fit, best predicted first, with their fine-tuning parameters at their defaults.
/// Never empty: throws kFailedPrecondition with each family's reason if none fits.
std::vector<v1::Candidate> candidates(const v1::Problem& problem, const v1::Device& device);

/// The best-predicted candidate of each family that fits.
std::vector<v1::Candidate> best_of_each_family(const v1::Problem& problem, const v1::Device& device);

/// Well-predicted candidates of up to `count` different cubins, unlike each other, with at most `variants` of each.
std::vector<v1::Candidate> diverse_candidates(const v1::Problem& problem, const v1::Device& device, int count,
                                              int variants);

/// The candidates that differ from `candidate` by a step in one parameter, and need no other cubin.
std::vector<v1::Candidate> neighbours(const v1::Problem& problem, const v1::Device& device,
                                      const v1::Candidate& candidate);

/// The own kernel that `config` ("key=value,...") describes, with its prediction. Keys that it leaves out take the
/// best-predicted values that fit. The family is `family`, else a "family" key, else the first that fits.
/// Throws kInvalidArgument, naming the key or the constraint, if there is no such kernel for this problem.
v1::Candidate complete(const v1::Problem& problem, const v1::Device& device, std::string_view family,
                       std::string_view config);

/// The same for a stored candidate of any family. A library's is returned as it is.
v1::Candidate complete(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate);

/// Throws kInvalidArgument if the candidate does not fit the problem.
Plan make_plan(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate);

bool is_library(std::string_view family);

/// The hash of today's source of the candidate's family, or the candidate's library version.
/// Empty for a family that does not exist.
std::string revision_of(const v1::Candidate& candidate);

/// The same, or a custom problem's revision.
std::string revision_of(const v1::Problem& problem, const v1::Candidate& candidate);

/// A custom kernel's symbol is known only once it is compiled. This puts it into the steps that run the cubin.
void name_entries(const jit::Cubin& cubin, v1::Launch& launch);

/// Equal for equal launches.
std::string digest_of(v1::Launch launch);

}  // namespace warptune::kernels
