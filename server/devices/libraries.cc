#include "server/devices/libraries.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/launch/vendor/copies.h"
#include "kernels/ops/vendor/cublaslt.h"
#include "kernels/ops/vendor/cudnn.h"

namespace warptune::server {
namespace {

bool races_any(const v1::Library& library, std::span<const v1::Problem> problems) {
  return std::ranges::any_of(problems, [&](const v1::Problem& problem) {
    if (problem.has_custom()) return false;
    return library.family() == kernels::cudnn::kFamily ? kernels::cudnn::call_for(problem).has_value()
                                                       : kernels::cublaslt::call_for(problem).has_value();
  });
}

std::string lack_of(const v1::Library& wanted, const std::vector<v1::Library>& copies) {
  std::set<std::string> versions;
  for (const v1::Library& copy : copies) versions.insert(launch::dotted_version(copy.version()));
  return fmt::format(
      "The client has {0} {1} and the server has {2}, so the client cannot run a winner of {0}. Install {1} on the "
      "server's host, and tune again.",
      wanted.family() == kernels::cudnn::kFamily ? "cuDNN" : "cuBLASLt", launch::dotted_version(wanted.version()),
      versions.empty() ? "none" : fmt::format("only {}", fmt::join(versions, " and ")));
}

}  // namespace

ChosenLibraries Libraries::choose(const v1::SubmitJobRequest& request, std::span<const v1::Problem> problems) {
  ChosenLibraries chosen;
  for (const std::string_view family : {kernels::cublaslt::kFamily, kernels::cudnn::kFamily}) {
    const auto wanted = std::ranges::find(request.libraries(), family, &v1::Library::family);
    if (wanted == request.libraries().end()) continue;
    // A client in a container may name a file that is not here.
    if (std::error_code ignored; std::filesystem::is_regular_file(wanted->file(), ignored)) {
      chosen.files.push_back(wanted->file());
      continue;
    }
    const std::vector<v1::Library> copies = copies_of(wanted->family());
    if (const auto same = std::ranges::find(copies, wanted->version(), &v1::Library::version); same != copies.end()) {
      chosen.files.push_back(same->file());
    } else if (races_any(*wanted, problems)) {
      chosen.warning += (chosen.warning.empty() ? "" : " ") + lack_of(*wanted, copies);
    }
  }
  std::ranges::sort(chosen.files);
  return chosen;
}

// A probe loads every copy, which can take a second. It expires, so that a new installation needs no restart.
std::vector<v1::Library> Libraries::copies_of(const std::string& family) {
  constexpr std::chrono::seconds kLifetime{30};
  const std::lock_guard lock(mutex_);
  Probe& probe = probes_[family];
  if (std::chrono::steady_clock::now() >= probe.expiry) {
    probe.copies = host_.probe_libraries(family);
    probe.expiry = std::chrono::steady_clock::now() + kLifetime;
  }
  return probe.copies;
}

}  // namespace warptune::server
