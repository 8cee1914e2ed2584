// Which copies of cuBLASLt and cuDNN a job races.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "server/base/host.h"

namespace warptune::server {

struct ChosenLibraries {
  std::vector<std::string> files;  ///< Sorted. The worker must have loaded these, and finds any others by itself.
  std::string warning;             ///< Names the versions that the problems need and this host lacks.
};

/// Thread-safe.
class Libraries {
 public:
  /// `host` must outlive it.
  explicit Libraries(const Host& host) : host_(host) {}

  /// Finds the versions that a request names. It takes the request's own files where they exist, so those must have
  /// been cleared unless the caller may run code here.
  ChosenLibraries choose(const v1::SubmitJobRequest& request, std::span<const v1::Problem> problems);

 private:
  struct Probe {
    std::chrono::steady_clock::time_point expiry;
    std::vector<v1::Library> copies;
  };

  std::vector<v1::Library> copies_of(const std::string& family);

  const Host& host_;
  std::mutex mutex_;
  std::map<std::string, Probe> probes_;
};

}  // namespace warptune::server
