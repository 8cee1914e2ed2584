#pragma once

#include <span>
#include <string_view>

namespace warptune {

/// A text file that CMake's warptune_embed compiled into the program.
struct EmbeddedFile {
  std::string_view path;  ///< From the project's root.
  std::string_view text;
};

}  // namespace warptune
