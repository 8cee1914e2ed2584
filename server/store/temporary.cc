#include "server/store/temporary.h"

#include <sqlite3.h>
#include <sys/stat.h>

#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/base/fail.h"
#include "core/base/files.h"

namespace warptune::server {
namespace {

constexpr const char* kVfsName = "warptune-temporary";

struct OpenFile;

/// A database, a log or a temporary file.
struct TemporaryFile {
  Descriptor descriptor;  ///< A log gets one at its first write.
  std::mutex mutex;       ///< For the members below, and for the openings' locks.
  std::vector<OpenFile*> openings;
  std::vector<std::vector<char>> wal_index;
};

/// One connection's use of a file.
struct OpenFile : sqlite3_file {
  std::shared_ptr<TemporaryFile> file;
  unsigned shared_slots = 0, exclusive_slots = 0;  ///< The locks of the WAL index, as bits.
};

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<TemporaryFile>> files;
  int databases_made = 0;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

OpenFile& open_file_of(sqlite3_file* handle) { return *static_cast<OpenFile*>(handle); }

int descriptor_of(sqlite3_file* handle, bool to_write = false) {
  TemporaryFile& file = *open_file_of(handle).file;
  const std::lock_guard lock(file.mutex);
  try {
    if (!file.descriptor && to_write) file.descriptor = make_unnamed_file();
  } catch (const Error&) {
    return -1;
  }
  return file.descriptor.get();
}

int close_temporary(sqlite3_file* handle) {
  OpenFile& opening = open_file_of(handle);
  {
    const std::lock_guard lock(opening.file->mutex);
    std::erase(opening.file->openings, &opening);
  }
  std::destroy_at(&opening);
  return SQLITE_OK;
}

int read_temporary(sqlite3_file* handle, void* bytes, int size, sqlite3_int64 offset) {
  const int descriptor = descriptor_of(handle);
  const ssize_t count = descriptor < 0 ? 0 : pread(descriptor, bytes, size, offset);
  if (count < 0) return SQLITE_IOERR_READ;
  std::memset(static_cast<char*>(bytes) + count, 0, size - count);
  return count == size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

int write_temporary(sqlite3_file* handle, const void* bytes, int size, sqlite3_int64 offset) {
  const ssize_t count = pwrite(descriptor_of(handle, true), bytes, size, offset);
  if (count < 0) return SQLITE_IOERR_WRITE;
  return count == size ? SQLITE_OK : SQLITE_FULL;
}

int truncate_temporary(sqlite3_file* handle, sqlite3_int64 size) {
  const int descriptor = descriptor_of(handle);
  return descriptor < 0 || ftruncate(descriptor, size) == 0 ? SQLITE_OK : SQLITE_IOERR_TRUNCATE;
}

int size_of_temporary(sqlite3_file* handle, sqlite3_int64* size) {
  struct stat status{};
  const int descriptor = descriptor_of(handle);
  if (descriptor >= 0 && fstat(descriptor, &status) != 0) return SQLITE_IOERR_FSTAT;
  *size = status.st_size;
  return SQLITE_OK;
}

/// In WAL mode the index's locks order the transactions. This one only tells a connection whether it is alone, as it
/// must be to change the mode or to remove the log.
int lock_temporary(sqlite3_file* handle, int level) {
  TemporaryFile& file = *open_file_of(handle).file;
  const std::lock_guard lock(file.mutex);
  return level == SQLITE_LOCK_SHARED || file.openings.size() == 1 ? SQLITE_OK : SQLITE_BUSY;
}

int check_reserved(sqlite3_file*, int* is_reserved) {
  *is_reserved = 0;
  return SQLITE_OK;
}

int map_wal_index(sqlite3_file* handle, int region, int size, int extend, volatile void** address) {
  TemporaryFile& file = *open_file_of(handle).file;
  const std::lock_guard lock(file.mutex);
  while (extend != 0 && std::ssize(file.wal_index) <= region) file.wal_index.emplace_back(size);
  *address = region < std::ssize(file.wal_index) ? file.wal_index[region].data() : nullptr;
  return SQLITE_OK;
}

int lock_wal_index(sqlite3_file* handle, int first, int count, int flags) {
  OpenFile& opening = open_file_of(handle);
  const std::lock_guard lock(opening.file->mutex);
  const unsigned slots = ((1U << count) - 1) << first;
  const bool exclusive = (flags & SQLITE_SHM_EXCLUSIVE) != 0;
  if ((flags & SQLITE_SHM_UNLOCK) != 0) {
    opening.shared_slots &= ~slots;
    opening.exclusive_slots &= ~slots;
    return SQLITE_OK;
  }
  for (const OpenFile* other : opening.file->openings) {
    const unsigned taken = other->exclusive_slots | (exclusive ? other->shared_slots : 0);
    if (other != &opening && (taken & slots) != 0) return SQLITE_BUSY;
  }
  (exclusive ? opening.exclusive_slots : opening.shared_slots) |= slots;
  return SQLITE_OK;
}

int unmap_wal_index(sqlite3_file* handle, int is_last) {
  OpenFile& opening = open_file_of(handle);
  const std::lock_guard lock(opening.file->mutex);
  opening.shared_slots = opening.exclusive_slots = 0;
  if (is_last != 0) opening.file->wal_index.clear();
  return SQLITE_OK;
}

/// Nothing is synced: the file does not outlive a power cut, unless its owner syncs and names it.
constexpr sqlite3_io_methods kTemporaryMethods{
    .iVersion = 2,
    .xClose = close_temporary,
    .xRead = read_temporary,
    .xWrite = write_temporary,
    .xTruncate = truncate_temporary,
    .xSync = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xFileSize = size_of_temporary,
    .xLock = lock_temporary,
    .xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xCheckReservedLock = check_reserved,
    .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
    .xSectorSize = [](sqlite3_file*) { return 0; },
    .xDeviceCharacteristics = [](sqlite3_file*) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; },
    .xShmMap = map_wal_index,
    .xShmLock = lock_wal_index,
    .xShmBarrier = [](sqlite3_file* handle) { const std::lock_guard lock(open_file_of(handle).file->mutex); },
    .xShmUnmap = unmap_wal_index};

int open_temporary(sqlite3_vfs*, const char* name, sqlite3_file* handle, int flags, int* granted_flags) {
  auto file = std::make_shared<TemporaryFile>();
  if (name != nullptr) {
    const std::lock_guard lock(registry().mutex);
    file = registry().files.try_emplace(name, file).first->second;
  }
  OpenFile* opening = std::construct_at(static_cast<OpenFile*>(handle));
  opening->pMethods = &kTemporaryMethods;
  opening->file = file;
  if (granted_flags != nullptr) *granted_flags = flags;
  const std::lock_guard lock(file->mutex);
  file->openings.push_back(opening);
  return SQLITE_OK;
}

/// The default VFS, but for all that concerns files.
sqlite3_vfs make_temporary_vfs() {
  sqlite3_vfs vfs = *sqlite3_vfs_find(nullptr);
  vfs.zName = kVfsName;
  vfs.szOsFile = sizeof(OpenFile);
  vfs.xOpen = open_temporary;
  vfs.xDelete = [](sqlite3_vfs*, const char* name, int) {
    const std::lock_guard lock(registry().mutex);
    registry().files.erase(name);
    return SQLITE_OK;
  };
  vfs.xAccess = [](sqlite3_vfs*, const char* name, int, int* exists) {
    const std::lock_guard lock(registry().mutex);
    *exists = registry().files.contains(name) ? 1 : 0;
    return SQLITE_OK;
  };
  vfs.xFullPathname = [](sqlite3_vfs*, const char* name, int size, char* full) {
    sqlite3_snprintf(size, full, "%s", name);
    return SQLITE_OK;
  };
  return vfs;
}

}  // namespace

TemporaryDatabase::TemporaryDatabase(Descriptor file, std::string_view label) {
  constexpr size_t kLongestLabel = 400;  // SQLite takes paths of 512 bytes.
  static sqlite3_vfs vfs = make_temporary_vfs();
  const std::lock_guard lock(registry().mutex);
  if (registry().databases_made == 0) sqlite3_vfs_register(&vfs, 0);
  path_ = fmt::format("{} (working copy {})", label.substr(0, kLongestLabel), ++registry().databases_made);
  (registry().files[path_] = std::make_shared<TemporaryFile>())->descriptor = std::move(file);
}

TemporaryDatabase::~TemporaryDatabase() {
  const std::lock_guard lock(registry().mutex);
  std::erase_if(registry().files, [&](const auto& entry) { return entry.first.starts_with(path_.native()); });
}

const char* temporary_vfs_for(const std::filesystem::path& path) {
  const std::lock_guard lock(registry().mutex);
  return registry().files.contains(path) ? kVfsName : nullptr;
}

}  // namespace warptune::server
