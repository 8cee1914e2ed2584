// Which stored results a command is about.
#pragma once

#include <vector>

#include "client/cli/options.h"
#include "client/cli/report.h"
#include "client/rpc/connection.h"
#include "core/problem/filter.h"

namespace warptune::cli {

/// What --op, --type, --size, --stale and --current ask for.
class Selection {
 public:
  /// Throws kInvalidArgument.
  explicit Selection(const Options& options);

  /// Removes the results that the flags exclude.
  void narrow(Repeated<v1::Result>& results) const;

 private:
  ProblemFilter filter_;
  bool only_stale_;
  bool only_current_;
};

/// Returns the problems of `tune --stale`: those among `named` whose result on the job's device is stale. If `named` is
/// empty, returns every stale problem that the server measured itself and can measure again.
std::vector<v1::Problem> stale_problems(const Options& options, std::vector<v1::Problem> named);

}  // namespace warptune::cli
