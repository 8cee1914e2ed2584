#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

namespace warptune {

/// Empty if it cannot be read.
std::optional<std::string> read_file(const std::filesystem::path& file);

/// The file appears whole or not at all, and its folder is made if need be. It is not synced.
std::error_code write_atomically(const std::filesystem::path& file, std::string_view bytes);

/// A new, private folder, which is removed with this object. Throws kFailedPrecondition.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::filesystem::path& inside);
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace warptune
