// `warptune doctor`. It makes no database, and starts no server.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <sstream>

#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/output.h"
#include "client/cli/programs.h"
#include "client/rpc/connection.h"
#include "core/base/descriptor.h"
#include "core/base/finding.h"
#include "core/base/paths.h"
#include "core/base/process.h"

namespace warptune::cli {
namespace {

using Findings = std::vector<Finding>;

Findings check_cuda() {
  const ProgramOutcome outcome = run_program({program_path("warptune-worker"), "checkup"});
  Findings findings;
  std::istringstream lines(outcome.output);
  std::string last_message;
  for (std::string line; std::getline(lines, line);) {
    if (std::optional<Finding> finding = Finding::from_line(line)) {
      findings.push_back(std::move(*finding));
    } else {
      last_message = line;
    }
  }
  if (outcome.succeeded) return findings;
  const std::string when = findings.empty() ? "at once" : "after its check of " + findings.back().check;
  findings.push_back({"worker", Finding::kBroken, joined({"warptune-worker failed " + when, last_message}, ": "),
                      "install warptune and NVIDIA's libraries again, or set WARPTUNE_CUDA to another installation"});
  return findings;
}

/// Returns why no file can be made in a folder, which need not exist yet, or an empty string if one can.
std::string why_unwritable(std::filesystem::path folder) {
  std::error_code error;
  while (!std::filesystem::exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
  if (!std::filesystem::is_directory(folder, error)) return folder.native() + " is not a folder";
  std::string probe = folder / ".warptune-XXXXXX";
  const Descriptor file(mkstemp(probe.data()));
  if (file) unlink(probe.c_str());
  return file && file.write_all("?") ? "" : fmt::format("cannot write in {}: {}", folder.native(), error_text());
}

Findings check_cache() {
  const std::filesystem::path folder = cache_path();
  const std::string obstacle = why_unwritable(folder);
  if (obstacle.empty()) return {{"cache", Finding::kOk, folder}};
  return {{"cache", Finding::kBroken, obstacle, "set WARPTUNE_CACHE to a folder that you can write in"}};
}

Findings check_database(const std::string& flag) {
  const std::filesystem::path database = database_path(flag);
  if (const std::string obstacle = why_unwritable(database.parent_path()); !obstacle.empty())
    return {{"database", Finding::kBroken, obstacle, "choose another with --db or WARPTUNE_DB"}};
  if (!std::filesystem::exists(database))
    return {{"database", Finding::kOk, database.native() + " will be made at its first use"}};
  const ProgramOutcome outcome = run_program({program_path("warptuned"), "db", "check", "--db", database});
  const std::string said = without_program_name(last_line_of(outcome.output));
  if (outcome.succeeded) return {{"database", Finding::kOk, said}};
  return {Finding::from_message("database", Finding::kBroken, said.empty() ? "its check crashed" : said)};
}

Findings check_server(const std::string& address) {
  constexpr std::chrono::seconds kTimeout{20};
  const v1::ListDevicesResponse listing = client::Connection(address, "", kTimeout).list(v1::ListDevicesRequest());
  int gpus = 0;
  for (const auto& entry : listing.devices()) gpus += entry.gpu_count();
  const std::string detail =
      joined({address + " answers", listing.version().empty() ? "" : "release " + listing.version(),
              counted(gpus, "GPU"), listing.read_only() ? "read-only" : ""});
  if (listing.version().empty() || listing.version() == WARPTUNE_VERSION) return {{"server", Finding::kOk, detail}};
  return {{"server", Finding::kRemark, detail, "this program is of release " WARPTUNE_VERSION ", so update the older"}};
}

Findings check_embedded_server(const std::string& database) {
  const std::filesystem::path socket = socket_path(database_path(database));
  try {
    if (std::filesystem::exists(socket)) return check_server("unix:" + socket.native());
  } catch (const Error& error) {
    if (error.code() != Code::kUnavailable) throw;  // A server that was killed leaves its socket behind.
  }
  const ProgramOutcome outcome = run_program({program_path("warptuned"), "--help"});
  if (outcome.succeeded) return {{"server", Finding::kOk, "none runs, and a command starts one when it needs to"}};
  return {{"server", Finding::kBroken, "warptuned does not start: " + last_line_of(outcome.output),
           "install warptune again"}};
}

Findings all_findings(const Options& options) {
  Findings findings;
  const auto add = [&](const char* name, const auto& check) {
    try {
      std::ranges::move(check(), std::back_inserter(findings));
    } catch (const std::runtime_error& error) {
      findings.push_back(Finding::from_message(name, Finding::kBroken, error.what()));
    }
  };
  const std::string address = server_address(options);
  add("worker", check_cuda);
  for (Finding& finding : findings) {
    const bool is_for_servers = finding.check == "compiler" || finding.check == "worker";
    if (address.empty() || !is_for_servers || finding.state != Finding::kBroken) continue;
    finding.state = Finding::kRemark;
    finding.detail += " (only a server on this host needs it)";
  }
  add("cache", check_cache);
  if (address.empty()) add("database", [&] { return check_database(options.db); });
  add("server", [&] { return address.empty() ? check_embedded_server(options.db) : check_server(address); });
  return findings;
}

}  // namespace

ExitStatus run_doctor(const Options& options) {
  const Findings findings = all_findings(options);
  TextTable table({{"", kLeft}, {"", kLeft}, {"", kLeft}});
  for (const auto& [check, state, detail, remedy] : findings) {
    const nlohmann::ordered_json object{
        {"check", check},
        {"state", state},
        {"detail", detail},
        {"remedy", remedy.empty() ? nlohmann::ordered_json() : nlohmann::ordered_json(remedy)}};
    if (options.json) print_line(object.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
    table.add({check, state, detail});
    if (!remedy.empty()) table.add({"", "", "-> " + remedy});
  }
  if (!options.json) table.print();
  return std::ranges::count(findings, Finding::kBroken, &Finding::state) > 0 ? kFailed : kDone;
}

}  // namespace warptune::cli
