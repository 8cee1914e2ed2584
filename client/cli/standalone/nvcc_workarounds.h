#pragma once

#include <string>

namespace warptune::cli {

/// warptune's own device code, changed where nvcc would crash on it, hang or compile it badly. It keeps its meaning.
/// The changes are not in the headers, whose text is the revision that every stored result is filed under.
std::string with_nvcc_workarounds(std::string code);

}  // namespace warptune::cli
