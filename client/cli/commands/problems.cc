#include "client/cli/commands.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/rpc/json.h"
#include "core/problem/problem_file.h"

namespace warptune::cli {

ExitStatus run_problems(const Options& options) {
  for (const v1::Problem& problem : read_problems(options)) {
    print_line(options.json ? client::to_json(problem, {{"problem", problem.text()}})
                            : labelled_line(problem, options.names));
  }
  return kDone;
}

}  // namespace warptune::cli
