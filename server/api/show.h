// One candidate's code, and what the compiler made of it.
#pragma once

#include "server/results/custom_files.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::server {

/// Fills in the response's candidate, launch and kernels. Throws kInvalidArgument for a form that the code does not
/// have.
void show_candidate(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate,
                    const v1::ShowCandidateRequest& request, jit::Compiler& compiler, const CustomFiles& files,
                    v1::ShowCandidateResponse& response);

/// How many blocks of a kernel an SM holds at once, and the share of its warps that they fill.
std::pair<int, double> occupancy_of(const v1::Device& device, int threads, int registers, int shared_bytes);

}  // namespace warptune::server
