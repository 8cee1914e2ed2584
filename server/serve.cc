#include "server/serve.h"

#include <spdlog/spdlog.h>

#include <thread>

#include "kernels/support/trim.h"
#include "server/ownership.h"
#include "server/replica.h"
#include "server/rpc/rpc_server.h"
#include "server/ticker.h"

namespace warptune::server {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};
constexpr std::chrono::milliseconds kEmbeddedLinger{3'000};
constexpr std::chrono::milliseconds kEmbeddedFirstCallWait{10'000};

/// The first time soon enough for an embedded server, and then once a minute.
std::jthread keep_cache_small(const Options& options) {
  constexpr int kTicksBetweenTrims = 30;
  return every(std::chrono::seconds(2), "trimming the cache", [&options, tick = int64_t{0}]() mutable {
    if (tick++ % kTicksBetweenTrims == 0) trim_cache(options.cubin_cache, options.cache_limit_bytes);
  });
}

/// The ways into a service.
class Doors {
 public:
  Doors(const Options& options, const Gate& gate, const CurrentService& service, const std::filesystem::path& socket,
        const OpenFront& open_front)
      : front_(open_front ? open_front(service, gate) : nullptr),
        rpc_(service, gate, activity, socket, options.embedded ? "" : options.listen) {
    spdlog::info("database {}", options.database.string());
    if (front_) front_->announce();
    spdlog::info("listening on {}", rpc_.address());
  }

  void report_draining() {
    spdlog::info("shutting down");
    rpc_.report_draining();
    if (front_) front_->report_draining();
  }

  Activity activity;

 private:
  const std::unique_ptr<Front> front_;
  RpcServer rpc_;
};

}  // namespace

void serve(const Options& options, Host host, const std::function<bool()>& interrupted, const OpenFront& open_front) {
  const Gate gate(options.security);
  if (!options.embedded) gate.check_may_listen(options.listen, "--listen");
  if (!options.front_address.empty()) gate.check_may_listen(options.front_address, "--http");
  const std::jthread trimmer = keep_cache_small(options);
  if (options.read_only) {
    const Replica replica(options, std::move(host));
    Doors doors(options, gate, [&] { return replica.current(); }, {}, open_front);
    while (!interrupted()) std::this_thread::sleep_for(kPollInterval);
    doors.report_draining();
    return replica.current()->close();
  }

  Ownership ownership(options.database, options.embedded);
  if (!ownership.acquire(interrupted)) return;
  auto service = std::make_shared<Service>(options, std::move(host));
  ownership.confirm();
  Doors doors(options, gate, [&] { return service; }, ownership.socket(), open_front);

  const auto embedded_is_done = [&] {
    const auto busy = [&] { return service->busy(); };
    return ownership.successor_waits() ? doors.activity.close_if_idle({}, {}, busy)
                                       : doors.activity.close_if_idle(kEmbeddedLinger, kEmbeddedFirstCallWait, busy);
  };
  while (!interrupted() && !(options.embedded && embedded_is_done())) std::this_thread::sleep_for(kPollInterval);

  // A client of an embedded server starts the next one, which waits for this one to leave.
  if (options.embedded) ownership.withdraw();
  doors.report_draining();
  service->close(options.embedded ? std::chrono::milliseconds() : options.drain);
  ownership.withdraw();
}

}  // namespace warptune::server
