#include "kernels/jit/cubin_cache.h"

#include <cerrno>
#include <sstream>

#include "core/base/fail.h"
#include "core/base/files.h"
#include "core/base/hash.h"

// An entry is a checksum, a line of figures and sizes, and then the defect, the log and the image. The checksum covers
// the key too. It stands in for fsync: what a power cut leaves of an entry is a miss.

namespace warptune::jit {
namespace {

constexpr size_t kHashDigits = 64;

bool is_key(std::string_view key) {
  return key.size() == kHashDigits && key.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

void write_to_cache(const std::filesystem::path& file, std::string_view bytes) {
  const std::error_code error = write_atomically(file, bytes);
  if (!error) return;
  const bool full = error.value() == ENOSPC || error.value() == EDQUOT;
  fail(full ? Code::kResourceExhausted : Code::kFailedPrecondition,
       "cannot write to the cubin cache {}: {}; set WARPTUNE_CACHE to a folder that can be written",
       file.parent_path().string(), error.message());
}

}  // namespace

std::string encode_entry(const Cubin& cubin) {
  const std::string body = fmt::format(" {} {} {} {} {}\n", cubin.registers, cubin.spill_bytes, cubin.defect.size(),
                                       cubin.log.size(), cubin.entry) +
                           cubin.defect + cubin.log + cubin.image;
  return sha256(cubin.key + body) + body;
}

std::shared_ptr<const Cubin> decode_entry(std::string_view key, const std::string& entry) {
  if (entry.size() < kHashDigits) return nullptr;
  const std::string body = entry.substr(kHashDigits);
  if (!entry.starts_with(sha256(std::string(key) + body))) return nullptr;

  Cubin cubin{.key = std::string(key)};
  const size_t start = body.find('\n') + 1;
  size_t defect_size = 0;
  size_t log_size = 0;
  std::istringstream figures(body.substr(0, start));
  if (!(figures >> cubin.registers >> cubin.spill_bytes >> defect_size >> log_size)) return nullptr;
  figures >> cubin.entry;
  if (defect_size > body.size() - start || log_size > body.size() - start - defect_size) return nullptr;
  cubin.defect = body.substr(start, defect_size);
  cubin.log = body.substr(start + defect_size, log_size);
  cubin.image = body.substr(start + defect_size + log_size);
  return std::make_shared<const Cubin>(std::move(cubin));
}

CubinCache::CubinCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

std::shared_ptr<const Cubin> CubinCache::find(std::string_view key) const {
  if (!is_key(key)) return nullptr;
  return decode_entry(key, read_file(folder_ / key).value_or(""));
}

void CubinCache::store(const Cubin& cubin) const {
  if (!is_key(cubin.key)) fail(Code::kInvalidArgument, "'{}' is not the key of a cubin", cubin.key);
  write_to_cache(folder_ / cubin.key, encode_entry(cubin));
}

bool Artifacts::has(std::string_view key) const {
  std::error_code ignored;
  return is_key(key) && std::filesystem::exists(folder_ / key, ignored);
}

std::optional<std::string> Artifacts::find(std::string_view key) const {
  std::optional<std::string> bytes = is_key(key) ? read_file(folder_ / key) : std::nullopt;
  if (!bytes || sha256(*bytes) == key) return bytes;
  std::error_code ignored;
  std::filesystem::remove(folder_ / key, ignored);
  return std::nullopt;
}

std::string Artifacts::get(std::string_view key) const {
  std::optional<std::string> bytes = find(key);
  if (!bytes)
    fail(Code::kFailedPrecondition, "the server's cache lacks the file {}; tune the kernel from its spec", key);
  return std::move(*bytes);
}

std::string Artifacts::put(std::string_view bytes) const {
  std::string key = sha256(bytes);
  write_to_cache(folder_ / key, bytes);
  return key;
}

}  // namespace warptune::jit
