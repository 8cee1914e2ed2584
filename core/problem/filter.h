// Choosing among problems by operation, type and size.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// All that a filter looks at.
struct ProblemFacts {
  std::string operation;
  /// Of the operands and the output. A custom kernel has none.
  std::vector<v1::DataType> dtypes;
  /// By the keys of the line. A contraction's are its letters, and an elementwise problem has `elements`.
  std::vector<std::pair<std::string, int64_t>> sizes;
};

ProblemFacts facts_of(const v1::Problem& problem);

class ProblemFilter {
 public:
  /// An empty argument allows all. `sizes` holds ranges, apart by commas or blanks: "m=1..128 n=4096 k=1024..".
  /// Throws kInvalidArgument.
  ProblemFilter(std::string_view operation, std::string_view dtype, std::string_view sizes);

  /// A problem that lacks a size is outside every range of it.
  [[nodiscard]] bool allows(const ProblemFacts& facts) const;
  [[nodiscard]] bool allows_all() const;

 private:
  struct Range {
    std::string key;
    int64_t least = 0;
    int64_t most = 0;
  };

  static Range parse_range(std::string_view word);

  std::string operation_;
  v1::DataType dtype_ = v1::DATA_TYPE_UNSPECIFIED;
  std::vector<Range> ranges_;
};

}  // namespace warptune
