// The compilers behind compile(). Each fills in a Cubin's image, log and entry.
#pragma once

#include <algorithm>

#include "kernels/jit/compiler.h"
#include "kernels/jit/source_tree.h"

namespace warptune::jit {

const std::string& nvrtc_version();
std::vector<std::string> nvrtc_options(const Source& source);
Cubin compile_with_nvrtc(const Source& source);
Cubin compile_with_nvrtc(const Source& source, const SourceTree& tree);

const std::string& nvcc_version();
std::vector<std::string> nvcc_options(const Source& source);
Cubin compile_with_nvcc(const Source& source, const SourceTree& tree);

inline bool states_standard(const Source& source) {
  return std::ranges::any_of(
      source.options, [](const std::string& each) { return each.starts_with("-std") || each.starts_with("--std"); });
}

}  // namespace warptune::jit
