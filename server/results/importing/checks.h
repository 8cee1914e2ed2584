// What can be checked of a result that was measured elsewhere, without a GPU. Each function throws kInvalidArgument.
#pragma once

#include <string>
#include <string_view>

#include "server/store/store.h"

namespace warptune::server {

/// `text`, if it is one short line with no control characters.
std::string checked_note(const std::string& text, std::string_view what, size_t longest = 200);

/// For the description of a GPU that the server has never seen. Its figures bound the times of its results.
void check_device(const v1::Device& device);

/// For a configuration of cuBLASLt or cuDNN that the library cannot have. Whether it offers one that passes for this
/// very problem, only a GPU can tell.
void check_library_limits(const v1::Problem& problem, const v1::Candidate& candidate);

/// The result as it is to be stored, with the trials of its search if it came with them.
StoredSearch checked_search(const v1::Result& given, const v1::ImportResultsRequest::Trials& trials,
                            const v1::Device& device);

/// It has no samples.
v1::Timing checked_timing(const v1::Timing& given);
v1::Conditions checked_conditions(const v1::Conditions& given);

}  // namespace warptune::server
