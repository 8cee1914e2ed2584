// Plays a recording in place of a GPU.
#pragma once

#include <memory>
#include <string_view>

#include "tuner/bench/bench.h"
#include "tuner/replay/recording.h"

namespace warptune::tuner {

/// The recorded device, under its replay name.
v1::Device replay_device(const Recording& recording);

/// Null if the problem was not recorded.
const RecordedSearch* find_search(const Recording& recording, const v1::Problem& problem);

/// The recorded problem that is most like `problem` in kind, types and sizes. Null if none has its operation.
const RecordedSearch* nearest_search(const Recording& recording, const v1::Problem& problem);

/// It offers the recorded candidates and no others, fails those that failed, and cycles through each one's samples.
/// It makes no time up: a problem or a candidate that was not recorded throws kFailedPrecondition.
std::unique_ptr<Bench> make_replay_bench(std::shared_ptr<const Recording> recording);

}  // namespace warptune::tuner
