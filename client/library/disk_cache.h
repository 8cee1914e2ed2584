#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace warptune::client {

/// Checksummed values by key, in files that any number of processes share. It never throws: what cannot be written is
/// not kept, and what is damaged is absent.
class DiskCache {
 public:
  /// The same key names different entries in different scopes.
  explicit DiskCache(std::string scope);

  [[nodiscard]] std::optional<std::string> read(std::string_view key) const;
  void write(std::string_view key, std::string_view value) const;

 private:
  [[nodiscard]] std::string file_name(std::string_view key) const;

  std::string scope_;
  std::filesystem::path folder_;  ///< Empty if the user has no cache folder.
};

}  // namespace warptune::client
