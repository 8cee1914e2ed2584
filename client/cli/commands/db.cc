// `warptune db`: check, backup, forget and prune.
#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/cli/programs.h"
#include "client/cli/workloads/text.h"
#include "client/rpc/json.h"
#include "core/base/encoding.h"
#include "core/base/fail.h"
#include "core/base/paths.h"
#include "core/base/spelling.h"
#include "core/problem/problem_list.h"
#include "core/problem/sweep.h"

namespace warptune::cli {
namespace {

constexpr double kDefaultKeepSeconds = 30 * 24 * 3600;

/// Hands the command to warptuned, which alone can read a database's file.
ExitStatus run_on_file(const std::string& verb, const Options& options) {
  if (!server_address(options).empty() && options.db.empty()) {
    fail(Code::kInvalidArgument,
         "db {} works on a file, not on a server; run it on the server's host, and name the file with --db", verb);
  }
  std::vector<std::string> words{"db", "--db", database_path(options.db), verb};
  if (options.json) words.emplace_back("--json");
  if (!options.output.empty()) words.push_back(std::filesystem::absolute(options.output));
  exec_program("warptuned", std::move(words));
}

void report_removed(const v1::Removed& removed, const Options& options) {
  if (options.json) return print_line(client::to_json(removed));
  const std::string what = joined({counted(removed.results(), "result"), counted(removed.trials(), "trial"),
                                   removed.jobs() > 0 ? counted(removed.jobs(), "job") : "",
                                   removed.kernels() > 0 ? counted(removed.kernels(), "kernel revision") : ""});
  print_line(fmt::format("{} {}.{}", options.dry_run ? "Would remove" : "Removed", what,
                         removed.bytes() > 0 ? fmt::format(" The file shrank by {} KiB.", removed.bytes() >> 10) : ""));
}

/// Whether the server has a result under exactly this line, on any device.
bool is_stored(const std::string& line, client::Connection& connection) {
  v1::ForgetProblemsRequest request;
  request.add_problems()->set_text(line);
  request.set_dry_run(true);
  try {
    return connection.forget_problems(request).results() > 0;
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    return false;
  }
}

/// Returns the canonical lines of a text of problems. An earlier release may have stored a line that this one refuses,
/// so a stored line is taken as it stands. Returns nothing if any line is neither valid nor stored.
std::optional<std::vector<std::string>> lines_valid_or_stored(std::string_view text, client::Connection& connection) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::string line(trimmed(take_line(text)));
    if (workloads::is_blank_or_comment(line)) continue;
    try {
      for (const v1::Problem& problem : expand_sweep(line)) lines.push_back(problem.text());
    } catch (const Error&) {
      if (!is_utf8(line) || !is_stored(line, connection)) return std::nullopt;
      lines.push_back(line);
    }
    if (lines.size() > ProblemList::kMaxSize) return std::nullopt;
  }
  return lines.empty() ? std::nullopt : std::optional(std::move(lines));
}

std::vector<std::string> lines_to_forget(const Options& options, client::Connection& connection) {
  const std::optional<spec::Spec> kernel = read_spec(options);
  const bool is_file = !kernel && !options.file.empty() && options.words.empty();
  const std::string bytes = is_file ? read_user_file(options.file) : "";
  try {
    std::vector<std::string> lines;
    for (const v1::Problem& problem : is_file ? problems_in_file(bytes, options) : read_problems(options, kernel))
      lines.push_back(problem.text());
    return lines;
  } catch (const Error&) {
    if (kernel || (!is_file && !options.file.empty())) throw;
    auto lines = lines_valid_or_stored(is_file ? bytes : problem_line(options.words), connection);
    if (!lines) throw;
    return std::move(*lines);
  }
}

}  // namespace

ExitStatus run_check(const Options& options) { return run_on_file("check", options); }

ExitStatus run_backup(const Options& options) { return run_on_file("backup", options); }

ExitStatus run_forget(const Options& options) {
  require_database(options);
  client::Connection connection(options.server, options.db);
  auto request = request_for<v1::ForgetProblemsRequest>(options);
  for (std::string& line : lines_to_forget(options, connection)) request.add_problems()->set_text(std::move(line));
  request.set_dry_run(options.dry_run);
  const v1::Removed removed = connection.forget_problems(request);
  report_removed(removed, options);
  if (removed.results() == 0 && !options.json)
    print_remark("Nothing is stored under that. `warptune results` lists what is; shipped results cannot be removed.");
  return kDone;
}

ExitStatus run_prune(const Options& options) {
  if (!options.device.empty() || !options.replay.empty())
    fail(Code::kInvalidArgument, "db prune works on every device; leave --device and --replay out");
  v1::PruneHistoryRequest request;
  request.set_keep_seconds(!options.keep          ? kDefaultKeepSeconds
                           : *options.keep == "0" ? 0
                                                  : parse_seconds(*options.keep));
  request.set_dry_run(options.dry_run);
  require_database(options);
  report_removed(client::Connection(options.server, options.db).prune_history(request), options);
  return kDone;
}

}  // namespace warptune::cli
