#include <fmt/core.h>

#include "client/cli/commands.h"
#include "client/cli/job_submission.h"
#include "client/cli/programs.h"

namespace warptune::cli {

ExitStatus run_tune(const Options& options) {
  if (options.space_file.empty()) return submit_job(options, v1::JOB_KIND_TUNE);
  // A recorded space needs no server, only the search strategies, which are in warptune-worker.
  constexpr int kDefaultTrials = 100;
  exec_program("warptune-worker", {"space-file", "file=" + options.space_file, "strategy=" + options.strategy,
                                   fmt::format("trials={}", options.trials > 0 ? options.trials : kDefaultTrials),
                                   fmt::format("seed={}", options.seed), options.json ? "format=json" : "format=text"});
}

}  // namespace warptune::cli
