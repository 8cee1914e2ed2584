// warptuned: the tuning server.
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <csignal>

#include "core/base/environment.h"
#include "core/base/paths.h"
#include "core/base/printable.h"
#include "server/main/config_file.h"
#include "server/main/db_commands.h"
#include "server/main/logging.h"
#include "server/main/serve.h"
#include "server/results/shipping.h"
#include "server/store/snapshot.h"
#include "server/web/dashboard.h"
#include "warptune/error.h"

namespace warptune::server {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitBadInput = 2;

std::atomic<bool> interrupted = false;
bool logs_json = false;

/// With handlers, not a blocked mask, which the workers would inherit. A second signal ends the process at once.
void catch_signals() {
  struct sigaction action{};
  action.sa_handler = [](int number) {
    if (!interrupted.exchange(true)) return;
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
}

/// With the usual limit of 1,024, idle clients could leave no descriptor for a health probe or for the database.
void raise_descriptor_limit() {
  constexpr rlim_t kEnough = 65'536;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= kEnough) return;
  limit.rlim_cur = std::min(limit.rlim_max, kEnough);
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string host_and_port_mistake(const std::string& address) {
  const size_t colon = address.rfind(':');
  const std::string port = colon == std::string::npos ? "" : address.substr(colon + 1);
  const bool valid = colon != 0 && !address.starts_with("unix") && !port.empty() && port.size() <= 5 &&
                     port.find_first_not_of("0123456789") == std::string::npos && std::stoi(port) <= 65535;
  return valid ? "" : "'" + address + "' is not HOST:PORT, such as 127.0.0.1:7471";
}

/// Returns false if it was only asked for help.
bool parse(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
    return true;
  } catch (const CLI::Success& help) {
    app.exit(help);
    return false;
  } catch (const CLI::ParseError& error) {
    throw Error(Code::kInvalidArgument, fmt::format("{}; see --help", error.what()));
  }
}

int run_db(int argc, char** argv) {
  std::string database, file;
  bool json = false;
  int64_t after = 0;
  CLI::App app("Works on a database's file.", "warptuned db");
  app.require_subcommand(1)->fallthrough();
  app.add_option("--db", database, "The database")->type_name("FILE");
  app.add_flag("--json", json);
  const CLI::App* check = app.add_subcommand("check", "Look for damage");
  CLI::App* backup = app.add_subcommand("backup", "Write a snapshot");
  backup->add_option("FILE", file)->required();
  CLI::App* dump = app.add_subcommand("dump")->group("");
  dump->add_option("FILE", file)->required();
  dump->add_option("AFTER", after);
  if (!parse(app, argc, argv)) return 0;
  start_logging("warn", false);
  if (check->parsed()) run_db_check(database_path(database), json);
  if (backup->parsed()) write_snapshot(database_path(database), std::filesystem::absolute(file));
  if (dump->parsed()) run_db_dump(database_path(database), after, file);
  return 0;
}

void add_security_flags(CLI::App& app, Security& security) {
  const auto add = [](CLI::Option* option) { return option->group("Security"); };
  // An unset variable in a script must not turn security off.
  const auto add_file = [&](const char* flag, std::filesystem::path& file, const char* help) {
    add(app.add_option(flag, file, help))->type_name("FILE")->check([](const std::string& path) {
      return path.empty() ? "the file's name is empty" : "";
    });
  };
  add_file("--tokens", security.tokens, "Ask for tokens: a file of lines NAME ROLE TOKEN");
  add_file("--tls-cert", security.tls_certificate, "Use TLS: the certificates, in PEM");
  add_file("--tls-key", security.tls_key, "Their key, in PEM");
  add(app.add_flag("--insecure", security.insecure, "Listen beyond loopback without both tokens and TLS"));
  add(app.add_flag("--allow-custom", security.allow_custom,
                   "Take custom kernels over the network: they are code here"));
}

int run(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on the size of files is then a full disk like any other.
  if (argc > 1 && std::string_view(argv[1]) == "db") return run_db(argc - 1, argv + 1);

  Options options;
  web::Settings dashboard;
  std::string database;
  std::string shipped_folder;
  std::string log_level = "info";
  std::string log_format = "text";
  uint64_t drain_ms = options.drain.count();

  CLI::App app("The warptune server: it tunes GPU kernels, stores the winners and serves them over gRPC.", "warptuned");
  app.set_version_flag("--version", "warptuned " WARPTUNE_VERSION);
  add_config_flag(app);
  app.add_option("--listen,--server", options.listen, "Where to listen; port 0 picks a free one")
      ->type_name("HOST:PORT")
      ->capture_default_str()
      ->check(host_and_port_mistake);
  const CLI::Option* http =
      app.add_option("--http", dashboard.address, "Where to serve the dashboard, or off")
          ->type_name("HOST:PORT")
          ->capture_default_str()
          ->check([](const std::string& address) { return address == "off" ? "" : host_and_port_mistake(address); });
  app.add_option("--http-host", dashboard.hosts, "Further names by which browsers reach the dashboard")
      ->type_name("NAME,...")
      ->delimiter(',');
  app.add_option("--db", database, "The database; else WARPTUNE_DB, else $XDG_DATA_HOME/warptune/results.db")
      ->type_name("FILE");
  app.add_option("--device", options.device, "The device for requests that name none")->type_name("NAME");
  app.add_option("--replay", options.replay, "Play a recording in place of a GPU: a device's name, or a file")
      ->type_name("NAME");
  app.add_option("--gpus", options.gpus, "Use only these GPUs, as CUDA counts them")->type_name("0,1")->delimiter(',');
  app.add_option("--cache-limit", options.cache_limit_bytes, "The most that compiled kernels may take (default: 10G)")
      ->envname("WARPTUNE_CACHE_LIMIT")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(uint64_t{0}, uint64_t{1} << 60).description(""))
      ->type_name("SIZE");
  const std::map<std::string, uint64_t> milliseconds{{"ms", 1}, {"s", 1'000}, {"m", 60'000}};
  app.add_option("--drain", drain_ms, "How long the searches under way may go on after SIGTERM (default: 20s)")
      ->transform(CLI::AsNumberWithUnit(milliseconds, CLI::AsNumberWithUnit::UNIT_REQUIRED).description(""))
      ->check(CLI::Range(0, 86'400'000).description(""))
      ->type_name("TIME");
  app.add_flag("--no-shipped", options.no_shipped, "Ignore the winners that came with warptune");
  app.add_flag("--tune-misses", options.tune_misses, "When idle, tune what clients asked for and did not find");
  app.add_flag("--embedded", options.embedded, "Listen on the database's socket only, and end when idle");
  app.add_flag("--stand-in", options.stand_in)->group("")->needs("--embedded");
  app.add_flag("--read-only", options.read_only,
               "Serve lookups from --db, a snapshot, and reopen it when it is replaced")
      ->excludes("--embedded", "--tune-misses");
  add_security_flags(app, options.security);
  app.add_option("--log-format", log_format, "How to log")
      ->capture_default_str()
      ->check(CLI::IsMember({"text", "json"}));
  app.add_option("--log-level", log_level, "What to log on stderr")
      ->capture_default_str()
      ->check(CLI::IsMember({"debug", "info", "warn", "error", "off"}));
  app.add_option("--write-shipped", shipped_folder, "Write a device's recording and winners into this folder, and exit")
      ->type_name("DIR");
  app.add_flag("--json")->group("");  // Every warptune command takes it, and `warptune serve` passes it on.
  if (!parse(app, argc, argv)) return 0;
  logs_json = log_format == "json";
  start_logging(log_level, logs_json);
  options.drain = std::chrono::milliseconds(drain_ms);
  // A snapshot may be replaced by turning a link.
  options.database =
      options.read_only && !database.empty() ? std::filesystem::absolute(database) : database_path(database);
  options.cubin_cache = cache_path() / "cubins";
  options.recordings = environment_variable("WARPTUNE_RECORDINGS");
  options.no_shipped |= environment_variable("WARPTUNE_NO_SHIPPED") == "1";

  if (!shipped_folder.empty()) {
    for (const auto& file : write_shipped(options.database, options.device, shipped_folder)) {
      fmt::print("{}\n", printable(file.native()));
    }
    return 0;
  }
  catch_signals();
  raise_descriptor_limit();
  dashboard.needs_that_port = http->count() > 0;
  const OpenFront front = [&](const CurrentService& service, const Gate& gate) {
    return web::open_dashboard(service, gate, dashboard);
  };
  const bool has_dashboard = !options.embedded && dashboard.address != "off";
  if (has_dashboard) options.front_address = dashboard.address;
  serve(options, local_host(options), [] { return interrupted.load(); }, has_dashboard ? front : nullptr);
  return 0;
}

int report(const std::exception& error) {
  logs_json ? spdlog::critical("{}", error.what()) : fmt::print(stderr, "warptuned: {}\n", printable(error.what()));
  const auto* known = dynamic_cast<const Error*>(&error);
  const bool bad_input =
      known != nullptr && (known->code() == Code::kInvalidArgument || known->code() == Code::kNotFound);
  return bad_input ? kExitBadInput : kExitFailed;
}

}  // namespace
}  // namespace warptune::server

int main(int argc, char** argv) {
  try {
    return warptune::server::run(argc, argv);
  } catch (const std::exception& error) {
    return warptune::server::report(error);
  }
}
