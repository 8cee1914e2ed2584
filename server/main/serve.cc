#include "server/main/serve.h"

#include <spdlog/spdlog.h>

#include <thread>

#include "core/base/files.h"
#include "core/base/paths.h"
#include "core/base/trim.h"
#include "server/api/rpc_server.h"
#include "server/base/ticker.h"
#include "server/main/ownership.h"
#include "server/main/replica.h"
#include "server/store/snapshot.h"

namespace warptune::server {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};
constexpr std::chrono::milliseconds kEmbeddedLinger{3'000};
constexpr std::chrono::milliseconds kEmbeddedFirstCallWait{10'000};

/// Trims the cache after 2 s, which an embedded server lives to see, and then once a minute.
std::jthread keep_cache_small(const Options& options) {
  constexpr int kTicksBetweenTrims = 30;
  return every(std::chrono::seconds(2), "trimming the cache", [&options, tick = int64_t{0}]() mutable {
    if (tick++ % kTicksBetweenTrims == 0) trim_cache(options.cubin_cache, options.cache_limit_bytes);
  });
}

/// The names in the cache are the keys by which custom kernels' code is fetched. A mode that was chosen stays.
void restrict_cache(const std::filesystem::path& folder) {
  using std::filesystem::perms;
  constexpr perms kUnasked{0755};
  std::error_code ignored;
  if (std::filesystem::status(folder, ignored).permissions() == kUnasked)
    std::filesystem::permissions(folder, perms::owner_all, ignored);
}

/// The gRPC server and the dashboard, if there is one.
class Listeners {
 public:
  Listeners(const Options& options, const Gate& gate, const CurrentService& service, Activity& activity,
            const std::filesystem::path& socket, const OpenFront& open_front)
      : front_(open_front ? open_front(service, gate) : nullptr),
        rpc_(service, gate, activity, socket, options.embedded ? "" : options.listen) {
    spdlog::info("database {}", options.database.string());
    if (front_) front_->announce();
    spdlog::info("listening on {}", rpc_.address());
  }

  void report_unhealthy(const char* state) {
    rpc_.report_unhealthy();
    if (front_) front_->report_unhealthy(state);
  }

  void report_draining() {
    spdlog::info("shutting down");
    report_unhealthy("stopping");
  }

 private:
  const std::unique_ptr<Front> front_;
  RpcServer rpc_;
};

/// The open connections are the last way to a deleted database's contents.
void rescue(Database& database, const std::filesystem::path& file) {
  std::error_code ignored;
  if (std::filesystem::exists(file, ignored) || !std::filesystem::exists(file.parent_path(), ignored)) return;
  const std::string copy = fmt::format("{}.rescued-{}", file.string(), unix_ms_now() / 1000);
  try {
    write_snapshot(*database.reader(), copy);
    spdlog::error("what it held is now in {}; move that back before the restart to keep it", copy);
  } catch (const Error& error) {
    spdlog::error("cannot save what it held: {}", error.what());
  }
}

/// What a stand-in serves: an empty database for one that does not exist, or a copy of one of an older format, which
/// may then be upgraded. Null if the database can be served as it is.
std::unique_ptr<TemporaryDatabase> substitute_for(const std::filesystem::path& file) {
  std::error_code error;
  if (!std::filesystem::exists(file, error) && !error)
    return std::make_unique<TemporaryDatabase>(make_unnamed_file(), file.native());
  return peek_header(file).is_older ? working_copy_of(file) : nullptr;
}

void serve_replica(const Options& options, Host host, const Gate& gate, const std::function<bool()>& interrupted,
                   const OpenFront& open_front) {
  const Replica replica(options, std::move(host));
  Activity activity;
  Listeners listeners(options, gate, [&] { return replica.current(); }, activity, {}, open_front);
  while (!interrupted()) std::this_thread::sleep_for(kPollInterval);
  listeners.report_draining();
  replica.current()->close();
}

void serve_as_owner(const Options& options, Host host, const Gate& gate, const std::function<bool()>& interrupted,
                    const OpenFront& open_front) {
  const std::filesystem::path stand_in = stand_in_path(options.database);
  const std::unique_ptr<TemporaryDatabase> substitute = options.stand_in ? substitute_for(options.database) : nullptr;
  Ownership ownership(substitute ? stand_in : options.database, options.embedded);
  if (!ownership.acquire(interrupted)) return;
  Options served = options;
  if (substitute) served.database = substitute->path();
  auto service = std::make_shared<Service>(served, std::move(host));
  if (!substitute) ownership.confirm();
  Database& database = service->store().database;

  Activity activity;
  const auto busy = [&] { return service->busy(); };
  const auto service_for_call = [&] {
    // A command that follows `rm` or `mv` at once must get a new server, and not the file that was there before.
    if (options.embedded && !database.loss().empty() && activity.close_if_idle({}, {}, busy)) ownership.withdraw();
    return service;
  };
  Listeners listeners(options, gate, service_for_call, activity, ownership.socket(), open_front);

  bool is_lost = false;
  const auto embedded_is_done = [&] {
    const bool is_needless =
        is_lost || (substitute ? stand_in_path(options.database) != stand_in : ownership.successor_waits());
    return is_needless ? activity.close_if_idle({}, {}, busy)
                       : activity.close_if_idle(kEmbeddedLinger, kEmbeddedFirstCallWait, busy);
  };
  for (; !interrupted(); std::this_thread::sleep_for(kPollInterval)) {
    if (!is_lost && (!database.loss().empty() || !ownership.keep())) {
      is_lost = true;
      listeners.report_unhealthy("database lost");
      database.stop_writing(fmt::format("the lock of {} went to another process", options.database.string()));
      spdlog::error("{}, so nothing more can be stored; restart the server", database.loss());
      if (!options.embedded) rescue(database, options.database);
    }
    if (options.embedded && embedded_is_done()) break;
  }

  // A client of an embedded server starts the next one, which waits for this one to leave.
  if (options.embedded) ownership.withdraw();
  listeners.report_draining();
  service->close(options.embedded ? std::chrono::milliseconds() : options.drain);
  ownership.withdraw();
}

}  // namespace

void serve(const Options& options, Host host, const std::function<bool()>& interrupted, const OpenFront& open_front) {
  const Gate gate(options.security);
  if (!options.embedded) gate.check_may_listen(options.listen, "--listen");
  if (!options.front_address.empty()) gate.check_may_listen(options.front_address, "--http");
  restrict_cache(options.cubin_cache);
  const std::jthread trimmer = keep_cache_small(options);
  (options.read_only ? serve_replica : serve_as_owner)(options, std::move(host), gate, interrupted, open_front);
}

}  // namespace warptune::server
