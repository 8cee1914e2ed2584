// What earlier searches give a new one.
#pragma once

#include <optional>
#include <vector>

#include "server/results/results.h"
#include "tuner/search/search.h"

namespace warptune::server {

/// Configurations to try first: this revision's best, else the best of the last revision and the winners of the closest
/// other sizes. Those that do not fit are left out.
std::vector<v1::Candidate> custom_hints(const v1::Problem& problem, const v1::Device& device, const Store& store);

/// The latest result that this server measured for the problem, and for a custom one its revision.
std::optional<v1::Result> earlier_result(const v1::Problem& problem, const v1::Device& device, const Store& store);

/// Sets the options' hints, incumbents and rival, and what is known. A `fresh` search gets only the rival, or for a
/// built-in problem the stored winner as one more candidate. Only what was timed by its `method` is known.
void add_hints(const v1::Problem& problem, const v1::Device& device, const Store& store, const Results& results,
               bool fresh, v1::TimingMethod method, tuner::SearchOptions& options);

/// Lets a search go on from those that a stop of the server cut short, on what they left of its budget.
/// One that has to start over still learns which finalists failed.
void add_interrupted(const v1::Problem& problem, const v1::Device& device, const Store& store, int64_t job_id,
                     v1::TimingMethod method, tuner::SearchOptions& options);

/// A custom problem's earlier result, with nothing tried, if a search with these options would find nothing new.
std::optional<v1::Result> standing_result(const v1::Problem& problem, const v1::Device& device, const Store& store,
                                          const tuner::SearchOptions& options);

}  // namespace warptune::server
