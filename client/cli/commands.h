// The subcommands. Each prints its answer on stdout and its remarks on stderr, or throws an Error.
#pragma once

#include "client/cli/options.h"

namespace warptune::cli {

ExitStatus run_capture(const Options& options);
ExitStatus run_fleet_tune(const Options& options);
ExitStatus run_doctor(const Options& options);
ExitStatus run_completion(const Options& options);
ExitStatus run_tune(const Options& options);
ExitStatus run_bench(const Options& options);
ExitStatus run_jobs(const Options& options);
ExitStatus run_best(const Options& options);
ExitStatus run_space(const Options& options);
ExitStatus run_problems(const Options& options);
ExitStatus run_results(const Options& options);
ExitStatus run_compare(const Options& options);
ExitStatus run_devices(const Options& options);

ExitStatus run_export(const Options& options);
ExitStatus run_import(const Options& options);
ExitStatus run_merge(const Options& options);
ExitStatus run_forget(const Options& options);
ExitStatus run_prune(const Options& options);

ExitStatus run_show(const Options& options);
ExitStatus run_profile(const Options& options);

}  // namespace warptune::cli
