#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "kernels/jit/compiler.h"

namespace warptune::jit {

/// Cubins on disk, by key. Many threads and processes may share a folder: an entry appears whole or not at all.
class CubinCache {
 public:
  explicit CubinCache(std::filesystem::path folder);

  /// Null if the entry is absent or damaged, or `key` is not a key.
  [[nodiscard]] std::shared_ptr<const Cubin> find(std::string_view key) const;

  /// Makes the folder if need be. Throws kFailedPrecondition if it cannot be written, or kResourceExhausted if full.
  void store(const Cubin& cubin) const;

 private:
  std::filesystem::path folder_;
};

/// A Compiler that works in this process, on the thread that asks.
std::unique_ptr<Compiler> make_local_compiler(CubinCache cache);

}  // namespace warptune::jit
