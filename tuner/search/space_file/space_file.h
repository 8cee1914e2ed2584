// A space whose every point was measured, which stands in for a GPU. docs/search.md has the format.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tuner/search/strategy/strategy.h"

namespace warptune::strategy {

struct SpaceFile {
  std::vector<std::vector<std::string>> settings;  ///< NAME=VALUE, for each value of each axis.
  Domain space;                                    ///< Its points are listed, in the file's order.
  std::map<Point, std::optional<double>> time_ms;

  /// Formats a point as NAME=VALUE pairs, separated by commas.
  [[nodiscard]] std::string config_of(const Point& point) const;
};

/// Throws kInvalidArgument, with the file and the line.
SpaceFile read_space_file(const std::filesystem::path& file);

}  // namespace warptune::strategy
