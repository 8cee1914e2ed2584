// A database as files on a disk: the kind of disk, who may open them, and whether they are still in place.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace warptune::server {

/// Whether `type`, from statfs, is a file system that is known to belong to one host.
bool is_local_file_system(uint32_t type);

/// Whether other hosts may see the file too, so that neither shared memory nor a lock can be relied on. That is assumed
/// of every file system that is not known to be local, and with WARPTUNE_NETWORK_DISK=1. The file's folder must exist.
bool is_on_network_disk(const std::filesystem::path& file);

/// The mode that a database or snapshot of this mode is to have. 0644 is what programs give a file unasked, and becomes
/// 0600. Any other mode was chosen, and stays.
mode_t private_unless_chosen(mode_t mode);

/// Creates the database's file, if it is absent, so that only this user can open it. Throws kFailedPrecondition if
/// another user has put a log beside it, through which they could read and write it.
void prepare_database_file(const std::filesystem::path& file);

/// Applies private_unless_chosen to the database, and gives its logs the same mode.
void restrict_database_files(const std::filesystem::path& file);

/// Remembers which files a database and its logs are, to notice when one is deleted or replaced.
class FileWatch {
 public:
  FileWatch() = default;
  FileWatch(const std::filesystem::path& database, bool has_wal);

  /// Such as "/data/results.db-wal was deleted". Empty while all are in place.
  [[nodiscard]] std::string change() const;

  /// Removes those logs that are still the watched ones. SQLite would apply them to the next database of that name.
  void remove_logs() const;

  [[nodiscard]] bool database_is_in_place() const { return files_.empty() || files_.front().change().empty(); }

 private:
  struct Watched {
    [[nodiscard]] std::string change() const;

    std::string path;
    dev_t device;
    ino_t inode;
  };

  std::vector<Watched> files_;  ///< The database first.
};

}  // namespace warptune::server
