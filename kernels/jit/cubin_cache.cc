#include "kernels/jit/cubin_cache.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "kernels/support/fail.h"
#include "kernels/support/hash.h"

// An entry is a checksum, a line of figures and sizes, and then the defect, the log and the image. The checksum covers
// the key too. It stands in for fsync: what a power cut leaves of an entry is a miss.

namespace warptune::jit {
namespace {

constexpr size_t kHashDigits = 64;

bool is_key(std::string_view key) {
  return key.size() == kHashDigits && key.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string encode_entry(const Cubin& cubin) {
  const std::string body =
      fmt::format(" {} {} {} {}\n", cubin.registers, cubin.spill_bytes, cubin.defect.size(), cubin.log.size()) +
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
  if (defect_size > body.size() - start || log_size > body.size() - start - defect_size) return nullptr;
  cubin.defect = body.substr(start, defect_size);
  cubin.log = body.substr(start + defect_size, log_size);
  cubin.image = body.substr(start + defect_size + log_size);
  return std::make_shared<const Cubin>(std::move(cubin));
}

std::error_code write_atomically(const std::string& file, std::string_view bytes) {
  std::string draft = file + ".XXXXXX";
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

}  // namespace

CubinCache::CubinCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

std::shared_ptr<const Cubin> CubinCache::find(std::string_view key) const {
  if (!is_key(key)) return nullptr;
  const std::ifstream file(folder_ / key, std::ios::binary);
  std::ostringstream entry;
  entry << file.rdbuf();
  return decode_entry(key, entry.str());
}

void CubinCache::store(const Cubin& cubin) const {
  if (!is_key(cubin.key)) fail(Code::kInvalidArgument, "'{}' is not the key of a cubin", cubin.key);
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (!error) error = write_atomically(folder_ / cubin.key, encode_entry(cubin));
  if (!error) return;
  const bool full = error.value() == ENOSPC || error.value() == EDQUOT;
  fail(full ? Code::kResourceExhausted : Code::kFailedPrecondition,
       "cannot write to the cubin cache {}: {}; set WARPTUNE_CACHE to a folder that can be written", folder_.string(),
       error.message());
}

}  // namespace warptune::jit
