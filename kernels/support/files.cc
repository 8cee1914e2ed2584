#include "kernels/support/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "kernels/support/fail.h"

namespace warptune {

std::optional<std::string> read_file(const std::filesystem::path& file) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(file, error);
  if (error) return std::nullopt;
  std::string bytes(size, '\0');
  if (!std::ifstream(file, std::ios::binary).read(bytes.data(), std::ssize(bytes))) return std::nullopt;
  return bytes;
}

std::error_code write_atomically(const std::filesystem::path& file, std::string_view bytes) {
  std::error_code no_folder;
  std::filesystem::create_directories(file.parent_path(), no_folder);
  if (no_folder) return no_folder;
  std::string draft = file.string() + ".XXXXXX";
  const int descriptor = mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0) return {errno, std::generic_category()};
  int error = 0;
  while (!bytes.empty() && error == 0) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno != EINTR) {
      error = errno;
    }
  }
  if (close(descriptor) != 0 && error == 0) error = errno;
  if (error == 0 && std::rename(draft.c_str(), file.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return {error, std::generic_category()};
}

TemporaryFolder::TemporaryFolder(const std::filesystem::path& inside) {
  std::error_code ignored;
  std::filesystem::create_directories(inside, ignored);
  std::string name = std::filesystem::absolute(inside) / "warptune-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    fail(Code::kFailedPrecondition, "cannot make a folder in {}: {}", inside.string(),
         std::generic_category().message(errno));
  }
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace warptune
