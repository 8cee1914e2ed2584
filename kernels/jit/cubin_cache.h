#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "kernels/jit/compiler.h"

namespace warptune::jit {

/// The files that users' kernels name, by their SHA-256. It is part of the cubin cache.
class Artifacts {
 public:
  explicit Artifacts(std::filesystem::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] bool has(std::string_view key) const;
  /// Empty if it is absent or damaged. A damaged one is removed, so that it is sent again.
  [[nodiscard]] std::optional<std::string> find(std::string_view key) const;
  /// Throws kFailedPrecondition instead.
  [[nodiscard]] std::string get(std::string_view key) const;
  /// Returns the key. Throws as CubinCache::store.
  std::string put(std::string_view bytes) const;  // NOLINT(modernize-use-nodiscard): the caller may know the key.

 private:
  std::filesystem::path folder_;
};

/// A cubin as bytes, in the cache and between processes.
std::string encode_entry(const Cubin& cubin);
/// Null if the bytes are damaged, or are those of another key.
std::shared_ptr<const Cubin> decode_entry(std::string_view key, const std::string& entry);

/// Cubins on disk, by key. Many threads and processes may share a folder: an entry appears whole or not at all.
class CubinCache {
 public:
  explicit CubinCache(std::filesystem::path folder);

  /// Null if the entry is absent or damaged, or `key` is not a key.
  [[nodiscard]] std::shared_ptr<const Cubin> find(std::string_view key) const;

  /// Makes the folder if need be. Throws kFailedPrecondition if it cannot be written, or kResourceExhausted if full.
  void store(const Cubin& cubin) const;

  [[nodiscard]] Artifacts artifacts() const { return Artifacts(folder_ / "artifacts"); }

 private:
  std::filesystem::path folder_;
};

/// A Compiler that works in this process, on the thread that asks.
std::unique_ptr<Compiler> make_local_compiler(CubinCache cache);

}  // namespace warptune::jit
