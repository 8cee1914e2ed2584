// warptuned: the tuning server.
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <atomic>
#include <csignal>

#include "kernels/support/environment.h"
#include "kernels/support/paths.h"
#include "server/serve.h"
#include "server/shipping.h"
#include "server/web/dashboard.h"
#include "warptune/error.h"

namespace warptune::server {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitBadInput = 2;

std::atomic<bool> interrupted = false;

/// With handlers, not a blocked mask, which the workers would inherit. A second signal ends the process at once.
void catch_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
}

std::string host_and_port_mistake(const std::string& address) {
  const size_t colon = address.rfind(':');
  const std::string port = colon == std::string::npos ? "" : address.substr(colon + 1);
  const bool valid = colon != 0 && !address.starts_with("unix") && !port.empty() && port.size() <= 5 &&
                     port.find_first_not_of("0123456789") == std::string::npos && std::stoi(port) <= 65535;
  return valid ? "" : "'" + address + "' is not HOST:PORT, such as 127.0.0.1:7471";
}

int run(int argc, char** argv) {
  Options options;
  web::Settings dashboard;
  std::string database;
  std::string shipped_folder;
  std::string log_level = "info";

  CLI::App app("The warptune server: it tunes GPU kernels, stores the winners and serves them over gRPC.", "warptuned");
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
  app.add_flag("--no-shipped", options.no_shipped, "Ignore the winners that came with warptune");
  app.add_flag("--tune-misses", options.tune_misses, "When idle, tune what clients asked for and did not find");
  app.add_flag("--allow-custom", options.allow_custom,
               "Run custom kernels from any client: they are code on this host");
  app.add_flag("--embedded", options.embedded, "Listen on the database's socket only, and end when idle");
  app.add_option("--log-level", log_level, "What to log on stderr")
      ->capture_default_str()
      ->check(CLI::IsMember({"debug", "info", "warn", "error", "off"}));
  app.add_option("--write-shipped", shipped_folder, "Write a device's recording and winners into this folder, and exit")
      ->type_name("DIR");
  app.add_flag("--json")->group("");  // Every warptune command takes it, and `warptune serve` passes it on.
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    throw Error(Code::kInvalidArgument, fmt::format("{}; see --help", error.what()));
  }
  options.database = database_path(database);
  options.cubin_cache = cache_path() / "cubins";
  options.recordings = environment_variable("WARPTUNE_RECORDINGS");
  options.no_shipped |= environment_variable("WARPTUNE_NO_SHIPPED") == "1";

  if (!shipped_folder.empty()) {
    for (const auto& file : write_shipped(options.database, options.device, shipped_folder)) {
      fmt::print("{}\n", file.string());
    }
    return 0;
  }
  spdlog::set_default_logger(spdlog::stderr_color_mt("warptuned"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  spdlog::set_level(spdlog::level::from_str(log_level));
  catch_signals();
  dashboard.needs_that_port = http->count() > 0;
  dashboard.allow_custom = options.allow_custom;
  const OpenFront front = [&](Service& service) { return std::make_unique<web::Dashboard>(service, dashboard); };
  const bool has_dashboard = !options.embedded && dashboard.address != "off";
  serve(options, local_host(options), [] { return interrupted.load(); }, has_dashboard ? front : nullptr);
  return 0;
}

int report(const std::exception& error) {
  fmt::print(stderr, "warptuned: {}\n", error.what());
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
