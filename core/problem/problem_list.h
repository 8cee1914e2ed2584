#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// Distinct problems, in the order in which they first came.
class ProblemList {
 public:
  static constexpr size_t kMaxSize = size_t{1} << 18;

  /// A duplicate keeps the first name, and adds its count. Beside a known count, an unknown one is one call.
  /// Throws kInvalidArgument past kMaxSize.
  void add(v1::Problem problem);

  [[nodiscard]] size_t size() const { return problems_.size(); }
  std::vector<v1::Problem> take() && { return std::move(problems_); }

 private:
  std::vector<v1::Problem> problems_;
  std::unordered_map<std::string, size_t> positions_;
};

}  // namespace warptune
