// From the neighbours' lessons to kernels for this problem. docs/architecture.md explains the steps.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "server/lookup/nearest/lesson.h"

namespace warptune::server {

struct Neighbour {
  std::string problem;
  std::string device;
  int64_t result_id = 0;  ///< 0 if it is shipped.
  double distance = 0;
  Lesson lesson;
};

struct Suggestion {
  v1::Candidate candidate;
  size_t neighbour = 0;  ///< Whose lead it follows.
  double score = 0;      ///< The predicted time, corrected by what the neighbours measured.
};

/// Whether there are several, all so close that their few best leads will do. `neighbours` has the closest first.
bool is_surrounded(std::span<const Neighbour> neighbours);

/// The best few, best first, each with another cubin. Empty if the cost model's own first choice is to be preferred.
/// `first_choice_us` gives that one's predicted time. It is slow, and is called only if the leads disappoint.
std::vector<Suggestion> suggest_kernels(const v1::Problem& problem, const v1::Device& device,
                                        std::span<const Neighbour> neighbours,
                                        const std::function<double()>& first_choice_us);

}  // namespace warptune::server
