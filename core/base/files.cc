#include "core/base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>

#include "core/base/fail.h"
#include "core/base/hash.h"

namespace warptune {
namespace {

/// It names the host, because a lock on a folder is not seen by the other hosts of a network disk.
std::string temporary_folder_prefix() {
  utsname host{};
  uname(&host);
  return fmt::format("warptune-{}-", sha256(host.nodename).substr(0, 8));
}

std::string size_text(size_t bytes) {
  constexpr size_t kMiB = 1 << 20;
  return bytes >= kMiB && bytes % kMiB == 0 ? fmt::format("{} MiB", bytes / kMiB) : fmt::format("{} bytes", bytes);
}

}  // namespace

std::optional<std::string> read_file(const std::filesystem::path& file) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(file, error);
  if (error) return std::nullopt;
  std::string bytes(size, '\0');
  if (!std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes))) return std::nullopt;
  return bytes;
}

std::vector<std::filesystem::path> children_of(const std::filesystem::path& folder, std::string_view prefix) {
  std::vector<std::filesystem::path> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) children.push_back(entry->path());
  }
  std::ranges::sort(children, std::greater());
  return children;
}

std::string file_state(const std::filesystem::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return "absent";
  return fmt::format("{} {} {} {}", status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

std::string read_input(const std::filesystem::path& file, size_t limit_bytes, std::string_view remedy) {
  const std::string name = file == "-" ? "the standard input" : file.string();
  const Descriptor input(file == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                     : open(file.c_str(), O_RDONLY | O_NOCTTY | O_CLOEXEC));
  if (!input) fail(Code::kInvalidArgument, "cannot read {}: {}", name, error_text());
  const auto refuse_past_limit = [&](size_t size) {
    if (size > limit_bytes)
      fail(Code::kInvalidArgument, "{} is larger than the limit of {}; {}", name, size_text(limit_bytes), remedy);
  };
  if (struct stat status{}; fstat(input.get(), &status) == 0 && S_ISREG(status.st_mode))
    refuse_past_limit(status.st_size);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (const ssize_t count = read(input.get(), block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(Code::kInvalidArgument, "cannot read {}: {}", name, error_text());
    refuse_past_limit(bytes.size() + count);
    bytes.append(block.data(), count);
  }
  return bytes;
}

std::error_code make_private_folders(const std::filesystem::path& folder) {
  std::error_code error;
  if (folder.empty() || std::filesystem::is_directory(folder, error)) return {};
  if (folder.has_relative_path()) error = make_private_folders(folder.parent_path());
  if (error || mkdir(folder.c_str(), S_IRWXU) == 0) return error;
  const int cause = errno == EEXIST ? ENOTDIR : errno;
  if (std::filesystem::is_directory(folder, error)) return {};  // Another process was faster.
  return {cause, std::generic_category()};
}

std::error_code write_atomically(const std::filesystem::path& file, std::string_view bytes) {
  if (const std::error_code no_folder = make_private_folders(file.parent_path())) return no_folder;
  std::string draft = file.string() + ".XXXXXX";
  Descriptor output(mkostemp(draft.data(), O_CLOEXEC));
  if (!output) return {errno, std::generic_category()};
  // A network disk may report a failed write only when the file is closed.
  int error = output.write_all(bytes) && close(output.release()) == 0 ? 0 : errno;
  if (error == 0 && std::rename(draft.c_str(), file.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return {error, std::generic_category()};
}

Descriptor make_unnamed_file() {
  std::error_code no_folder;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(no_folder);
  if (no_folder) fail(Code::kFailedPrecondition, "cannot use TMPDIR: {}; set it to a folder", no_folder.message());
  if (Descriptor file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR)); file) return file;
  std::string name = folder / "warptune-XXXXXX";  // For a file system without O_TMPFILE.
  Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (!file) {
    fail(Code::kFailedPrecondition, "cannot make a file in {}: {}; set TMPDIR to a folder that you can write",
         folder.string(), error_text());
  }
  unlink(name.c_str());
  return file;
}

void remove_abandoned(const std::filesystem::path& folder, std::string_view prefix) {
  std::error_code ignored;
  for (const std::filesystem::path& child : children_of(folder, prefix)) {
    // NFS grants an exclusive lock only on a file that is open for writing.
    const int access = std::filesystem::is_directory(child, ignored) ? O_RDONLY : O_RDWR;
    const Descriptor entry(open(child.c_str(), access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    struct stat status{};
    if (entry && fstat(entry.get(), &status) == 0 && status.st_uid == geteuid() &&
        flock(entry.get(), LOCK_EX | LOCK_NB) == 0)
      std::filesystem::remove_all(child, ignored);
  }
}

TemporaryFolder::TemporaryFolder(const std::filesystem::path& inside) {
  const std::string prefix = temporary_folder_prefix();
  std::error_code ignored = make_private_folders(inside);  // A failure shows when the folder inside it is made.
  remove_abandoned(inside, prefix);
  do {  // Until it is locked, another process may take it for abandoned.
    std::string name = std::filesystem::absolute(inside) / (prefix + "XXXXXX");
    if (mkdtemp(name.data()) == nullptr)
      fail(Code::kFailedPrecondition, "cannot make a folder in {}: {}", inside.string(), error_text());
    path_ = name;
    lock_ = Descriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    flock(lock_.get(), LOCK_SH);
  } while (!std::filesystem::exists(path_, ignored));
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace warptune
