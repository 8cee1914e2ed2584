// A launch of several products, one after the other. Its configuration is that of the largest.
#pragma once

#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// Calls `build` with as much of `config` as fits a part with these facts. Throws kInvalidArgument if nothing fits.
void build_part(const OwnFamily& family, const Values& facts, Values config,
                const std::function<void(const Point&)>& build);

/// The same for a part that is a problem of its own.
void build_like(const OwnFamily& family, const v1::Problem& part, const v1::Device& device, const Values& config,
                Plan& plan);

/// Lets parts use the same workspace, since each waits for the one before.
class WorkspaceReuse {
 public:
  explicit WorkspaceReuse(Plan& plan);

  /// Call it before each part.
  void rewind();
  /// Leaves the plan with the most that any part needed.
  void finish();

 private:
  v1::Launch& launch_;
  int64_t first_scratch_, first_counter_;
  int64_t most_scratch_, most_counters_;
};

}  // namespace warptune::kernels
