#include "core/base/trim.h"

#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <vector>

namespace warptune {

void trim_cache(const std::filesystem::path& folder, uint64_t limit_bytes) {
  constexpr size_t kNameDigits = 64;
  constexpr time_t kSparedSeconds = 60;
  struct File {
    time_t used;
    uint64_t bytes;
    std::filesystem::path path;
  };
  std::vector<File> removable;
  uint64_t total = 0;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    const std::string name = next->path().filename();
    struct stat status{};
    if (name.size() != kNameDigits || name.find_first_not_of("0123456789abcdef") != std::string::npos ||
        lstat(next->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode))
      continue;
    total += status.st_size;
    if (status.st_mtime > std::time(nullptr) - kSparedSeconds) continue;
    removable.push_back(
        {std::max(status.st_atime, status.st_mtime), static_cast<uint64_t>(status.st_size), next->path()});
  }
  if (total <= limit_bytes) return;
  std::ranges::sort(removable, {}, &File::used);
  for (auto file = removable.begin(); file != removable.end() && total > limit_bytes / 10 * 9; ++file) {
    if (std::filesystem::remove(file->path, error)) total -= file->bytes;
  }
}

}  // namespace warptune
