// The files of custom kernels: sources, data and Triton's cubins.
#pragma once

#include <optional>
#include <string>

#include "kernels/jit/cubin_cache.h"
#include "server/store/store.h"

namespace warptune::server {

/// They arrive in the cache, and workers read them there. From their job's submission on they are in the database too,
/// which refills a cache that was trimmed, deleted or damaged. Thread-safe.
class CustomFiles {
 public:
  /// `store` must outlive it.
  CustomFiles(const Store& store, jit::Artifacts cache) : store_(store), cache_(std::move(cache)) {}

  [[nodiscard]] const jit::Artifacts& cache() const { return cache_; }

  [[nodiscard]] bool has(const std::string& key) const { return cache_.has(key) || store_.kernels.has_file(key); }
  [[nodiscard]] std::optional<std::string> find(const std::string& key) const;
  /// Throws kFailedPrecondition instead.
  [[nodiscard]] std::string get(const std::string& key) const;

  /// Puts a stored file back into the cache, unless it is whole there. Returns whether it had to.
  bool restore(const std::string& key) const;  // NOLINT(modernize-use-nodiscard)
  /// The same for all that a search of the problem reads.
  bool restore(const v1::Problem& problem) const;  // NOLINT(modernize-use-nodiscard)

 private:
  const Store& store_;
  const jit::Artifacts cache_;
};

/// Restores the files that a source names before it is compiled. The references must outlive it.
class CompilesWithFiles final : public jit::Compiler {
 public:
  CompilesWithFiles(jit::Compiler& compiler, const CustomFiles& files) : compiler_(compiler), files_(files) {}

  jit::PendingCubin request(const jit::Source& source, jit::Urgency urgency, std::stop_token stop) override;

 private:
  jit::Compiler& compiler_;
  const CustomFiles& files_;
};

}  // namespace warptune::server
