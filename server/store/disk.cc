#include "server/store/disk.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

#include "core/base/descriptor.h"
#include "core/base/environment.h"
#include "core/base/fail.h"

namespace warptune::server {
namespace {

constexpr std::array kLogSuffixes{"-wal", "-shm", "-journal"};

}  // namespace

bool is_local_file_system(uint32_t type) {
  constexpr uint32_t kZfs = 0x2FC12FC1, kBcachefs = 0xCA451A4E, kJfs = 0x3153464A;
  constexpr auto kLocal =
      std::to_array<uint32_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC,
                               RAMFS_MAGIC, OVERLAYFS_SUPER_MAGIC, kZfs, kBcachefs, kJfs});
  return std::ranges::count(kLocal, type) > 0;
}

bool is_on_network_disk(const std::filesystem::path& file) {
  if (environment_variable("WARPTUNE_NETWORK_DISK") == "1") return true;
  // A file that is mounted by itself, as into a container, is on another disk than its folder and its logs.
  struct statfs disk{};
  if (statfs(file.c_str(), &disk) == 0 && !is_local_file_system(disk.f_type)) return true;
  return statfs(file.has_parent_path() ? file.parent_path().c_str() : ".", &disk) != 0 ||
         !is_local_file_system(disk.f_type);
}

mode_t private_unless_chosen(mode_t mode) {
  constexpr mode_t kUnasked = 0644;
  return (mode & ACCESSPERMS) == kUnasked ? S_IRUSR | S_IWUSR : mode & ACCESSPERMS;
}

void prepare_database_file(const std::filesystem::path& file) {
  // If this fails, SQLite says why.
  const Descriptor created(open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  struct stat database{};
  if (stat(file.c_str(), &database) != 0 || (database.st_mode & (S_IWGRP | S_IWOTH)) != 0) return;
  for (const char* suffix : kLogSuffixes) {
    const std::string name = file.string() + suffix;
    struct stat log{};
    if (lstat(name.c_str(), &log) != 0 || log.st_uid == database.st_uid || log.st_uid == geteuid() || log.st_uid == 0)
      continue;
    fail(Code::kFailedPrecondition, "{} belongs to another user (uid {}); keep the database in a folder of your own",
         name, log.st_uid);
  }
}

void restrict_database_files(const std::filesystem::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return;
  const mode_t mode = private_unless_chosen(status.st_mode);
  if (mode != (status.st_mode & ACCESSPERMS)) chmod(file.c_str(), mode);
  for (const char* suffix : kLogSuffixes)
    fchmodat(AT_FDCWD, (file.string() + suffix).c_str(), mode, AT_SYMLINK_NOFOLLOW);
}

FileWatch::FileWatch(const std::filesystem::path& database, bool has_wal) {
  for (const std::string_view suffix : {"", "-wal", "-shm"}) {
    std::string path = database.string().append(suffix);
    struct stat status{};
    if ((has_wal || suffix.empty()) && stat(path.c_str(), &status) == 0)
      files_.push_back({std::move(path), status.st_dev, status.st_ino});
  }
}

std::string FileWatch::Watched::change() const {
  struct stat status{};
  // Any other failure, such as a network disk's timeout, says nothing about the file.
  if (stat(path.c_str(), &status) != 0)
    return errno == ENOENT || errno == ENOTDIR || errno == ESTALE ? path + " was deleted or moved" : "";
  return status.st_dev == device && status.st_ino == inode ? "" : path + " was replaced";
}

std::string FileWatch::change() const {
  for (const Watched& file : files_) {
    if (std::string change = file.change(); !change.empty()) return change;
  }
  return "";
}

void FileWatch::remove_logs() const {
  for (size_t n = 1; n < files_.size(); ++n) {
    if (files_[n].change().empty()) unlink(files_[n].path.c_str());
  }
}

}  // namespace warptune::server
