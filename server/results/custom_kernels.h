// The custom kernels that the server knows, and their files.
#pragma once

#include <vector>

#include "server/results/custom_files.h"
#include "server/store/store.h"

namespace warptune::server {

/// Each method takes a normalized problem, and passes one that is not custom as it is. Thread-safe.
class CustomKernels {
 public:
  /// `store` must outlive it.
  CustomKernels(Store& store, jit::Artifacts artifacts) : store_(store), files_(store, std::move(artifacts)) {}

  /// Binds it to the stored definition of the revision that it names, or that its own definition has, or else of the
  /// last that was sent to be tuned. So it never leads to code that was not admitted. Throws kNotFound.
  [[nodiscard]] v1::Problem stored(const v1::Problem& problem) const;

  /// Binds it to its own definition, if any. Throws kFailedPrecondition if a file that it names has not been sent.
  [[nodiscard]] v1::Problem given(const v1::Problem& problem) const;

  /// Keeps the definition of a bound problem, with its files.
  void admit(const v1::Problem& problem, bool is_tuned);

  [[nodiscard]] const CustomFiles& files() const { return files_; }

 private:
  Store& store_;
  CustomFiles files_;
};

/// The latest result of each other problem of the same kernel, the closest in size first. `results` are newest first.
/// Those for the least energy are lent only to a problem that asks for that.
std::vector<v1::Result> by_closeness(const v1::Problem& problem, std::vector<v1::Result> results);

}  // namespace warptune::server
