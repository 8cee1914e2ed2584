#pragma once

#include <string>
#include <utility>

namespace warptune::jit {

/// warptune's own device code, as NVRTC of this major and minor release needs it. The changes keep its meaning and its
/// line numbers. They are not in the headers, whose text is the revision that every stored result is filed under.
std::string with_workarounds(std::string text, std::pair<int, int> release);

}  // namespace warptune::jit
