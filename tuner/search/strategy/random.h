#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

namespace warptune::strategy {

/// It gives the same numbers with every standard library, which its distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  size_t below(size_t bound) { return engine_() % bound; }

 private:
  std::mt19937_64 engine_;
};

}  // namespace warptune::strategy
