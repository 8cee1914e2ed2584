#include "client/library/disk_cache.h"

#include <atomic>
#include <utility>

#include "core/base/files.h"
#include "core/base/hash.h"
#include "core/base/paths.h"
#include "core/base/trim.h"

namespace warptune::client {
namespace {

constexpr size_t kChecksumChars = 64;
constexpr uint64_t kAnswersLimitBytes = uint64_t{1} << 30;
constexpr int kWritesBetweenTrims = 1000;

/// The checksum covers the file's name, so that a renamed file counts as damaged.
std::string checksum_of(const std::string& name, std::string_view value) { return sha256(name + sha256(value)); }

std::filesystem::path answers_folder() {
  try {
    return cache_path() / "answers";
  } catch (const std::exception&) {
    return {};
  }
}

}  // namespace

DiskCache::DiskCache(std::string scope) : scope_(std::move(scope)), folder_(answers_folder()) {}

std::optional<std::string> DiskCache::read(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string name = file_name(key);
  const std::optional<std::string> bytes = read_file(folder_ / name);
  if (!bytes || bytes->size() < kChecksumChars) return std::nullopt;
  std::string value = bytes->substr(kChecksumChars);
  if (!bytes->starts_with(checksum_of(name, value))) return std::nullopt;
  return value;
}

void DiskCache::write(std::string_view key, std::string_view value) const {
  if (folder_.empty() || read(key) == value) return;
  const std::string name = file_name(key);
  if (write_atomically(folder_ / name, checksum_of(name, value).append(value))) return;  // A cache ignores failure.
  static std::atomic<int64_t> writes = 0;
  if (writes++ % kWritesBetweenTrims == 0) trim_cache(folder_, kAnswersLimitBytes);
}

std::string DiskCache::file_name(std::string_view key) const { return sha256(sha256(scope_).append(key)); }

}  // namespace warptune::client
