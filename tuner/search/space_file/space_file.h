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
  struct Parameter {
    std::string name;
    std::vector<std::string> spellings;  ///< Of its axis's values.
  };

  std::vector<Parameter> parameters;
  Space space;  ///< Its points are listed, in the file's order.
  std::map<Point, std::optional<double>> time_ms;

  /// K=V,...
  [[nodiscard]] std::string config_of(const Point& point) const;
};

/// Throws kInvalidArgument, with the file and the line.
SpaceFile read_space_file(const std::filesystem::path& file);

}  // namespace warptune::strategy
