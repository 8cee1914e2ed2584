// The commands, each in its own file in commands/. They print answers on stdout and remarks on stderr.
#pragma once

#include "client/cli/options.h"

namespace CLI {
class App;
}

namespace warptune::cli {

ExitStatus run_bench(const Options& options);
ExitStatus run_best(const Options& options);
ExitStatus run_capture(const Options& options);
ExitStatus run_compare(const Options& options);
ExitStatus run_completion(const Options& options);
ExitStatus run_devices(const Options& options);
ExitStatus run_doctor(const Options& options);
ExitStatus run_export(const Options& options);
ExitStatus run_fleet_tune(const Options& options);
ExitStatus run_import(const Options& options);
ExitStatus run_jobs(const Options& options);
ExitStatus run_problems(const Options& options);
ExitStatus run_results(const Options& options);
ExitStatus run_show(const Options& options);
ExitStatus run_space(const Options& options);
ExitStatus run_tune(const Options& options);

// These are the subcommands of `db`.
ExitStatus run_backup(const Options& options);
ExitStatus run_check(const Options& options);
ExitStatus run_forget(const Options& options);
ExitStatus run_merge(const Options& options);
ExitStatus run_prune(const Options& options);

/// Submits the job of `tune` or `bench`. Unless --detach is given, waits for the job and prints its outcome.
ExitStatus submit_job(const Options& options, bool is_bench);

/// If the arguments are `__complete WORDS...`, prints the completions of the last word, and returns true. A line has a
/// word, a tab and its help. The line `:files` stands for the names of files.
bool answer_completion(const CLI::App& app, const std::vector<std::string>& arguments);

}  // namespace warptune::cli
