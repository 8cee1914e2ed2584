// From the neighbours' summaries to kernels for this problem. docs/architecture.md explains the steps.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "server/lookup/nearest/summary.h"

namespace warptune::server {

struct Neighbour {
  std::string problem;
  std::string device;
  int64_t result_id = 0;  ///< 0 if it is shipped.
  double distance = 0;
  SearchSummary summary;
};

struct Suggestion {
  v1::Candidate candidate;
  size_t neighbour = 0;  ///< The index of the neighbour whose kernel it derives from.
  double score = 0;      ///< The predicted time, corrected by what the neighbours measured.
};

/// Whether there are several neighbours, all so close that their few best kernels suffice. The closest comes first.
bool is_surrounded(std::span<const Neighbour> neighbours);

/// The best few, best first, each with another cubin. Empty if the cost model's own first choice is to be preferred.
/// `first_choice_us` gives that one's predicted time. It is slow, and is called only if the other scores are poor.
std::vector<Suggestion> suggest_kernels(const v1::Problem& problem, const v1::Device& device,
                                        std::span<const Neighbour> neighbours,
                                        const std::function<double()>& first_choice_us);

}  // namespace warptune::server
