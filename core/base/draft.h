#pragma once

#include <sys/types.h>

#include <filesystem>

#include "core/base/descriptor.h"

namespace warptune {

/// The next contents of a file, which take its place whole or not at all.
///
/// A draft has no name until it is committed, so nothing is left behind however the process ends. On a file system
/// without O_TMPFILE, such as NFS, it has a hidden name, which SIGINT, SIGTERM and SIGHUP remove. After SIGKILL the
/// next draft in that folder removes it.
class Draft {
 public:
  /// `target` is absolute and is not a link. If it exists, its mode and owner are kept. Otherwise it gets `new_mode`,
  /// less the umask. Throws an Error that names the target, as do the other methods.
  Draft(std::filesystem::path target, mode_t new_mode);
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  /// Open for reading and writing.
  [[nodiscard]] const Descriptor& file() const { return file_; }

  /// Syncs the draft and puts it in the target's place.
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path name_;  ///< Empty while it has none.
  Descriptor file_;
};

/// Throws an Error that names the file, the cause (an errno value) and the remedy.
[[noreturn]] void fail_to_write(const std::filesystem::path& file, int error);

}  // namespace warptune
