#pragma once

#include <filesystem>
#include <string_view>

#include "core/base/descriptor.h"

namespace warptune::server {

/// A database in a file that has no name, so that nothing of it is left however the process ends.
///
/// SQLite opens files only by name. This registers a made-up one with a VFS that reads and writes descriptors, and
/// keeps the WAL index and its locks in memory. Only this process can use the database, from one connection until it is
/// in WAL mode and then from any number.
class TemporaryDatabase {
 public:
  /// Keeps the database in `file`, and any log in another unnamed file. Messages call it `label`.
  TemporaryDatabase(Descriptor file, std::string_view label);
  /// Connections that are still open keep working.
  ~TemporaryDatabase();
  TemporaryDatabase(const TemporaryDatabase&) = delete;
  TemporaryDatabase& operator=(const TemporaryDatabase&) = delete;

  /// For sql::Connection and Store. It is not in the file system.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

/// The name of the VFS that opens `path` if it is a TemporaryDatabase's, else null.
const char* temporary_vfs_for(const std::filesystem::path& path);

}  // namespace warptune::server
