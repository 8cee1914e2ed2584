#include "core/problem/problem_list.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/base/fail.h"

namespace warptune {

void ProblemList::add(v1::Problem problem) {
  const auto found = positions_.find(problem.text());
  if (found == positions_.end()) {
    if (size() == kMaxSize) fail(Code::kInvalidArgument, "there are more than {} problems; split the file", kMaxSize);
    positions_.emplace(problem.text(), size());
    problems_.push_back(std::move(problem));
    return;
  }
  v1::Problem& first = problems_[found->second];
  if (first.name().empty()) first.set_name(problem.name());
  if (first.count() == 0 && problem.count() == 0) return;
  const int64_t before = std::max<int64_t>(first.count(), 1), more = std::max<int64_t>(problem.count(), 1);
  first.set_count(before + std::min(more, std::numeric_limits<int64_t>::max() - before));
}

}  // namespace warptune
