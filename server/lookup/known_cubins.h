#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "kernels/jit/cubin_cache.h"
#include "server/base/recent.h"

namespace warptune::server {

/// The cubin cache as a lookup needs it: an entry is read and verified once, and later only seen to be there.
/// Thread-safe.
class KnownCubins {
 public:
  explicit KnownCubins(const jit::CubinCache& cache)
      : cache_(cache), folder_(cache.artifacts().folder().parent_path()) {}

  /// Without its image and its log. Null if the cache lacks it.
  std::shared_ptr<const jit::Cubin> find(const std::string& key) {
    std::error_code ignored;
    if (auto known = known_.find(key); known && std::filesystem::exists(folder_ / key, ignored)) return known;
    const std::shared_ptr<const jit::Cubin> whole = cache_.find(key);
    if (!whole) return nullptr;
    return known_.put(key, std::make_shared<const jit::Cubin>(
                               jit::Cubin{.key = key, .defect = whole->defect, .entry = whole->entry}));
  }

  /// A compiler may remember one that was deleted since.
  void keep(const jit::Cubin& cubin) const {
    if (!cache_.find(cubin.key)) cache_.store(cubin);
  }

  /// For an entry that turned out to be damaged.
  void forget(const std::string& key) {
    if (known_.find(key)) known_.put(key, nullptr);
  }

 private:
  static constexpr size_t kKept = 16384;

  const jit::CubinCache& cache_;
  const std::filesystem::path folder_;
  Recent<jit::Cubin> known_{kKept};
};

}  // namespace warptune::server
