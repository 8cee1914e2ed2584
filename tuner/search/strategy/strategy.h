// Chooses which points of a search space to measure. An optimizer sees only numbers, so it needs no GPU.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace warptune::strategy {

/// The order of a search's trials. docs/search.md says what each means for custom and for built-in kernels.
enum class Strategy { kGuided, kExhaustive, kRandom };

/// An empty name means kGuided. Throws kInvalidArgument for a name that is unknown.
Strategy parse_strategy(std::string_view name);

/// For each axis, an index into its values.
using Point = std::vector<int>;

struct Axis {
  std::vector<double> values;  ///< They are distinct, and in the user's order.
  bool is_numeric = true;      ///< If not, as for type names, the values only tell the choices apart.
};

/// A search space as plain numbers. It may have far more points than memory holds.
struct Domain {
  std::vector<Axis> axes;
  std::function<bool(const Point&)> allows;  ///< A call takes about a microsecond.
  /// The allowed points, where they are known in advance. Otherwise empty.
  std::vector<Point> listed;
};

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// An allowed point that was neither asked for nor told before, or none if no more can be found.
  /// Several may be asked for before their costs are told.
  virtual std::optional<Point> ask() = 0;

  /// The cost is above zero, or empty if the point failed. The point need not have been asked for.
  virtual void tell(const Point& point, std::optional<double> cost) = 0;
};

/// It proposes the allowed `hints` first, in their order.
std::unique_ptr<Optimizer> make_optimizer(Strategy strategy, Domain domain, uint64_t seed = 0,
                                          std::vector<Point> hints = {});

}  // namespace warptune::strategy
