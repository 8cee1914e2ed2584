// Chooses which points of a space to measure. A strategy sees only numbers, so it needs no GPU.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warptune::strategy {

/// For each axis, an index into its values.
using Point = std::vector<int>;

struct Axis {
  std::vector<double> values;  ///< Distinct, in the user's order.
  bool is_numeric = true;      ///< If not, as for type names, the values only tell the choices apart.
};

/// It may have far more points than memory holds.
struct Space {
  std::vector<Axis> axes;
  std::function<bool(const Point&)> allows;  ///< Takes about a microsecond.
  /// The allowed points, where they are known in advance. Otherwise empty.
  std::vector<Point> listed;
};

struct Options {
  uint64_t seed = 0;
  int trials = 0;            ///< How many will be asked for, or 0 if that is not known.
  std::vector<Point> hints;  ///< Offered first, in this order, if they are allowed.
};

class Strategy {
 public:
  virtual ~Strategy() = default;

  /// An allowed point that was neither asked for nor told before, or none if no more can be found.
  /// Several may be asked for before their costs are told.
  virtual std::optional<Point> ask() = 0;

  /// A cost above zero, or none if the point failed. The point need not have been asked for.
  virtual void tell(const Point& point, std::optional<double> cost) = 0;
};

/// "guided" (also for an empty name), "random" or "exhaustive". Throws kInvalidArgument for any other.
std::unique_ptr<Strategy> make_strategy(std::string_view name, Space space, Options options);

}  // namespace warptune::strategy
