#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "core/base/descriptor.h"

namespace warptune {

/// A regular file. Empty if it cannot be read.
std::optional<std::string> read_file(const std::filesystem::path& file);

/// What is in a folder under names that start with `prefix`, the last name first, so that every process sees one order.
/// Empty if the folder cannot be read.
std::vector<std::filesystem::path> children_of(const std::filesystem::path& folder, std::string_view prefix = "");

/// A text that changes whenever the file is written, replaced or removed.
std::string file_state(const std::filesystem::path& file);

/// A file, pipe or device that a user names, or stdin for "-". Throws kInvalidArgument if it cannot be read, or as
/// soon as it proves longer than `limit_bytes`. `remedy` then ends the message.
std::string read_input(const std::filesystem::path& file, size_t limit_bytes,
                       std::string_view remedy = "check that it is the right file");

/// Makes a folder and its missing parents so that only this user can enter them. Existing ones keep their modes.
std::error_code make_private_folders(const std::filesystem::path& folder);

/// For caches: the file is private and appears whole or not at all, and its folder is made if need be. It is not
/// synced. For a file that a user names, see output_file.h.
std::error_code write_atomically(const std::filesystem::path& file, std::string_view bytes);

/// An empty, private file in TMPDIR. It has no name, so it vanishes however the process ends.
/// Throws kFailedPrecondition.
Descriptor make_unnamed_file();

/// Removes this user's files and folders in `folder` whose names start with `prefix` and that no process holds a flock
/// on: what killed processes have left there.
void remove_abandoned(const std::filesystem::path& folder, std::string_view prefix);

/// A new, private folder, which is removed with this object. If the process is killed, the next such folder in the
/// same place removes it. Throws kFailedPrecondition.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::filesystem::path& inside);
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  Descriptor lock_;
};

}  // namespace warptune
