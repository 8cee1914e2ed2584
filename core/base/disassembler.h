#pragma once

#include <string>
#include <string_view>

namespace warptune {

/// The SASS of a cubin, or of the kernels inside a shared object. Throws kFailedPrecondition if NVIDIA's disassembler
/// is not installed.
std::string disassembled(std::string_view image, bool is_shared_object);

}  // namespace warptune
