#pragma once

#include <functional>
#include <string>

namespace warptune::tuner {

/// The GPU's energy for one call of `work`, which must keep it busy for a few milliseconds and wait for it. It is
/// called again and again for about half a second. Throws kFailedPrecondition if the GPU does not report its energy.
double joules_of(const std::string& uuid, const std::function<void()>& work);

}  // namespace warptune::tuner
