// Whether a new result replaces the one that is served for its problem and device.
#pragma once

#include <span>
#include <string_view>

#include "server/results/results.h"

namespace warptune::server {

/// A result that would become current.
struct Challenger {
  enum class Origin {
    kSearch,         ///< A whole search, in whose final timing the stored winner took part.
    kFreshSearch,    ///< A whole search with --fresh.
    kStoppedSearch,  ///< A search that was cancelled.
    kImport,         ///< Another server measured it.
  };

  Origin origin;
  const v1::Result& result;
  std::span<const v1::Trial> trials;
};

/// Why `incumbent` stays, in words that complete "the server's result is". Empty if the challenger may replace it.
std::string_view reason_to_keep(const v1::Result& incumbent, const Challenger& challenger, const Store& store,
                                const Results& results);

}  // namespace warptune::server
