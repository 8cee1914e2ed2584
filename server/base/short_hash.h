#pragma once

#include <cstdint>
#include <string_view>

namespace warptune::server {

/// FNV-1a: the same in every build, and far quicker than SHA-256 on a short text. `hash` goes on from an earlier text.
inline uint64_t short_hash(std::string_view text, uint64_t hash = 14695981039346656037U) {
  constexpr uint64_t kPrime = 1099511628211;
  for (const unsigned char byte : text) hash = (hash ^ byte) * kPrime;
  return hash;
}

}  // namespace warptune::server
