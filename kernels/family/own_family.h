// A family of warptune's own kernels, declared by its search space, its cost model and its steps.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/problem/problem.h"
#include "kernels/family/plan.h"
#include "kernels/family/space.h"
#include "warptune/v1/results.pb.h"

namespace warptune::kernels {

/// It answers three questions without a GPU: which configurations fit, how long each is likely to
/// take, and what its Launch is.
struct OwnFamily {
  std::string_view name;
  Form form;
  /// It must define `registers`, an estimate of what a thread needs.
  Space space;
  /// The hash of its device code.
  std::string revision;
  /// The values of the space's facts.
  std::function<Values(const v1::Problem&, const v1::Device&)> facts;
  std::function<double(const Point&)> predict_us;
  /// Adds the steps and the workspace to a plan that has the signature.
  std::function<void(const v1::Problem&, const v1::Device&, const Point&, Plan&)> build;
};

/// The family that `kMake` describes, made once. A family's steps use it to reach their own or another family.
template <OwnFamily (*kMake)()>
const OwnFamily& family_made_by() {
  static const OwnFamily kMade = kMake();
  return kMade;
}

v1::Candidate candidate_at(const OwnFamily& family, const Point& point);

/// The best-predicted point that has the pinned values. Throws kInvalidArgument if there is none.
Point best_point(const OwnFamily& family, const Values& facts, const Values& pinned);

/// A launch of several parts has the configuration of the largest. This is the point that keeps as much of `config`
/// as fits a part with these facts. Throws kInvalidArgument if nothing fits.
Point closest_point(const OwnFamily& family, const Values& facts, std::string_view config);

/// The candidates that differ from `config` by a step in one parameter, and need no other cubin.
std::vector<v1::Candidate> neighbours_of(const OwnFamily& family, const Values& facts, const Values& config);

}  // namespace warptune::kernels
