// A user's files on disk for one compile, laid out as on the user's host. An edit during a search cannot reach them.
#pragma once

#include "core/base/files.h"
#include "kernels/jit/compiler.h"
#include "kernels/jit/cubin_cache.h"

namespace warptune::jit {

class SourceTree {
 public:
  /// Each file starts with a #line of its own path, for messages and line information.
  SourceTree(const Source& source, const Artifacts& artifacts);

  /// For the compiler's own files.
  [[nodiscard]] const std::filesystem::path& root() const { return folder_.path(); }

  /// -I for the folder that relative paths start from, then for each of the source's include folders.
  [[nodiscard]] const std::vector<std::string>& include_options() const { return include_options_; }

  /// Throws kFailedPrecondition.
  void write(const std::filesystem::path& file, std::string_view bytes) const;

 private:
  TemporaryFolder folder_;
  std::vector<std::string> include_options_;
};

/// As a C++ string literal.
std::string quoted_path(std::string_view path);

}  // namespace warptune::jit
