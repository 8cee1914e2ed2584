// `warptune fleet tune`: checks all that can be checked here, and hands a plan to client/python/warptune/_fleet/.
#include <sys/mman.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/input.h"
#include "client/cli/programs.h"
#include "client/rpc/result.h"
#include "core/base/descriptor.h"
#include "core/base/fail.h"
#include "core/base/paths.h"
#include "core/problem/problem_file.h"

namespace warptune::cli {
namespace {

/// The flags of each actor's `warptune tune`, apart from the device's.
std::vector<std::string> search_flags(const Options& options) {
  if (!options.budget.empty()) parse_seconds(options.budget);
  client::objective_named(options.objective);
  std::vector<std::string> flags{fmt::format("--seed={}", options.seed)};
  if (options.trials > 0) flags.push_back(fmt::format("--trials={}", options.trials));
  if (!options.budget.empty()) flags.push_back("--budget=" + options.budget);
  if (!options.strategy.empty()) flags.push_back("--strategy=" + options.strategy);
  if (!options.objective.empty()) flags.push_back("--objective=" + options.objective);
  return flags;
}

/// Returns a file descriptor that survives exec, because a suite may be too long for an argument.
int descriptor_holding(std::string_view bytes) {
  const int descriptor = memfd_create("plan", 0);
  if (descriptor < 0 || write(descriptor, bytes.data(), bytes.size()) != std::ssize(bytes) ||
      lseek(descriptor, 0, SEEK_SET) != 0) {
    fail(Code::kResourceExhausted, "cannot pass the problems to Python: {}", error_text());
  }
  return descriptor;
}

}  // namespace

ExitStatus run_fleet_tune(const Options& options) {
  const std::string server = server_address(options);
  if (server.empty())
    fail(Code::kInvalidArgument, "the results need a server that every node can reach; give --server ADDRESS");
  std::vector<std::string> lines;
  for (const v1::Problem& problem : read_problems(options)) {
    if (problem.has_custom())
      fail(Code::kInvalidArgument, "a custom kernel's result cannot be imported; tune it with `warptune tune`");
    lines.push_back(labelled_line(problem, /*with_name=*/true));
  }
  const nlohmann::json plan{{"program", program_path("warptune").native()},
                            {"ray", options.ray},
                            {"actors", options.actors},
                            {"server", server},
                            {"device", options.device},
                            {"replay", options.replay},
                            {"search_flags", search_flags(options)},
                            {"replace", options.replace},
                            {"json", options.json},
                            {"problems", lines}};
  // Importing nothing shows that the server is there, and will take results from this user.
  client::Connection(server, "").import_results({});
  const std::string text = plan.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  exec_python("_fleet", {std::to_string(descriptor_holding(text))});
}

}  // namespace warptune::cli
