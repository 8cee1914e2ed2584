#include "core/base/output_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <fstream>

#include "core/base/fail.h"
#include "core/base/paths.h"

namespace warptune {
namespace {

namespace fs = std::filesystem;

/// Recognises a database by SQLite's header or, as that may be damaged or not yet written, by the files that a server
/// keeps beside it.
bool is_database(const fs::path& file) {
  constexpr std::string_view kMagic("SQLite format 3\0", 16);
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return false;
  std::array<char, kMagic.size()> header{};
  std::ifstream(file, std::ios::binary).read(header.data(), header.size());
  return std::string_view(header.data(), header.size()) == kMagic || fs::exists(file.string() + "-wal", ignored) ||
         (fs::exists(lock_path(file), ignored) && fs::exists(succession_path(file), ignored));
}

/// Where the bytes for a name go.
struct Destination {
  fs::path path;
  bool is_stream = false;  ///< It cannot be replaced: a pipe, a device, or a file that is open already.
};

bool is_in_proc(const fs::path& folder) {
  struct statfs disk{};
  return statfs(folder.c_str(), &disk) == 0 && disk.f_type == PROC_SUPER_MAGIC;
}

/// Follows links, also to a file that does not exist yet, but stops at /proc/PID/fd/N, where /dev/stdout leads.
Destination destination_of(const fs::path& file) {
  constexpr int kMostLinks = 40;
  if (file.empty()) fail(Code::kInvalidArgument, "the output's name is empty; name a file");
  fs::path path = fs::absolute(file);
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code error;
    const fs::path folder = fs::canonical(path.parent_path(), error);
    if (error) fail_to_write(file, error.value());
    path = folder / path.filename();
    const fs::file_status status = fs::symlink_status(path, error);
    if (fs::is_directory(status)) fail_to_write(file, EISDIR);
    if (is_in_proc(folder)) return {path, true};
    if (!fs::is_symlink(status)) return {path, fs::is_other(status)};
    path = folder / fs::read_symlink(path);
  }
  fail_to_write(file, ELOOP);
}

Destination checked_destination(const fs::path& file) {
  Destination destination = destination_of(file);
  std::error_code unnamed;
  const fs::path named = destination.is_stream ? fs::canonical(destination.path, unnamed) : destination.path;
  if (is_database(named))
    fail(Code::kInvalidArgument, "{} is a database, and no output may replace one; name another file", file.string());
  refuse_database_companion(named);
  // A file that cannot be read might be a database.
  if (!destination.is_stream && access(named.c_str(), R_OK | W_OK) != 0 && errno != ENOENT) fail_to_write(file, errno);
  return destination;
}

Descriptor open_stream(const fs::path& path) {
  // A copy of this process's own descriptor shares its position, so what is printed later comes after the output.
  std::error_code ignored;
  if (path.parent_path() == fs::canonical("/proc/self/fd", ignored) && fs::is_symlink(path, ignored))
    return Descriptor(fcntl(std::stoi(path.filename()), F_DUPFD_CLOEXEC, 0));
  return Descriptor(open(path.c_str(), O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC));
}

}  // namespace

void refuse_database_companion(const fs::path& file) {
  const std::string_view name = file.native();
  for (const std::string_view suffix : kDatabaseCompanions) {
    if (!name.ends_with(suffix)) continue;
    if (const std::string_view database = name.substr(0, name.size() - suffix.size()); is_database(database))
      fail(Code::kInvalidArgument, "{} belongs to the database {}; name another file", name, database);
  }
}

void check_output(const fs::path& file) {
  // Opening a named pipe would wait for its reader, and closing it would end the reader's input.
  if (const Destination destination = checked_destination(file); !destination.is_stream)
    const Draft trial(destination.path, DEFFILEMODE);
}

void write_output(const fs::path& file, std::string_view bytes) {
  OutputFile output(file);
  output.write(bytes);
  output.commit();
}

OutputFile::OutputFile(fs::path file) : file_(std::move(file)) {
  const Destination destination = checked_destination(file_);
  if (destination.is_stream) {
    stream_ = open_stream(destination.path);
    if (!stream_) fail_to_write(file_, errno);
  } else {
    draft_.emplace(destination.path, DEFFILEMODE);
  }
}

void OutputFile::write(std::string_view bytes) {
  if (!(draft_ ? draft_->file() : stream_).write_all(bytes)) fail_to_write(file_, errno);
}

void OutputFile::commit() {
  if (!draft_) return;
  checked_destination(file_);  // A database may have been made there meanwhile.
  draft_->commit();
}

}  // namespace warptune
