// The project's device code, which is compiled into the program as text.
#pragma once

#include <string>
#include <string_view>

#include "core/base/embedded.h"
#include "kernels/jit/compiler.h"

namespace warptune::kernels {

/// A header ("kernels/mainloop/sm90/kernel.cuh") with the headers that it includes pasted in, each once.
std::string pasted_header(std::string_view path);

/// The same, from other files than the kernel families'.
std::string pasted_header(std::string_view path, std::span<const EmbeddedFile> files);

/// A translation unit of `code` for a GPU, such as architecture 90.
jit::Source source_for(int architecture, std::string_view code);

/// A short hash of device code.
std::string revision_of_code(std::string_view code);

}  // namespace warptune::kernels
