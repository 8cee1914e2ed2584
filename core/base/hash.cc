#include "core/base/hash.h"

#include <absl/strings/escaping.h>
#include <openssl/sha.h>

#include <array>

#include "core/base/fail.h"

namespace warptune {

std::string sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  if (SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data()) == nullptr) {
    fail(Code::kInternal, "OpenSSL offers no SHA-256; check its configuration (OPENSSL_CONF)");
  }
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

}  // namespace warptune
