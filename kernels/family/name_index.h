// Finds a search space's values by name. A cost model asks a hundred times for each of thousands of points.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>

namespace warptune::kernels {

/// A name and its hash, which for a literal is known when it is compiled.
struct HashedName {
  template <size_t kSize>
  consteval HashedName(const char (&literal)[kSize]) : text(literal) {}  // NOLINT(*-explicit-*)

  template <std::convertible_to<std::string_view> Text>
    requires(!std::is_array_v<Text>)
  HashedName(const Text& name) : text(name) {}  // NOLINT(*-explicit-*)

  std::string_view text;
  uint64_t hash = hash_of(text);

 private:
  static constexpr uint64_t hash_of(std::string_view text) {
    uint64_t fnv = 14695981039346656037U;
    for (const char each : text) fnv = (fnv ^ static_cast<unsigned char>(each)) * 1099511628211U;
    return fnv | 1;  // Zero marks a free place.
  }
};

/// Numbers names in the order of their coming, and tells them apart by their hashes alone.
class NameIndex {
 public:
  static constexpr size_t kMostNames = 256;

  /// False if the name or its hash is taken, or there are too many.
  [[nodiscard]] bool add(const HashedName& name) {
    const size_t place = place_of(name);
    if (hashes_[place] != 0 || count_ == kMostNames) return false;
    hashes_[place] = name.hash;
    numbers_[place] = static_cast<uint8_t>(count_++);
    return true;
  }

  [[nodiscard]] std::optional<size_t> find(const HashedName& name) const {
    const size_t place = place_of(name);
    return hashes_[place] != 0 ? std::optional<size_t>(numbers_[place]) : std::nullopt;
  }

 private:
  static constexpr size_t kPlaces = 2 * kMostNames;

  [[nodiscard]] size_t place_of(const HashedName& name) const {
    size_t place = (name.hash >> 16) % kPlaces;
    while (hashes_[place] != 0 && hashes_[place] != name.hash) place = (place + 1) % kPlaces;
    return place;
  }

  std::array<uint64_t, kPlaces> hashes_{};
  std::array<uint8_t, kPlaces> numbers_{};
  size_t count_ = 0;
};

}  // namespace warptune::kernels
