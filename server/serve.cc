#include "server/serve.h"

#include <spdlog/spdlog.h>

#include <thread>

#include "server/ownership.h"
#include "server/rpc/rpc_server.h"
#include "server/service.h"

namespace warptune::server {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};
constexpr std::chrono::milliseconds kEmbeddedLinger{3'000};
constexpr std::chrono::milliseconds kEmbeddedFirstCallWait{10'000};

bool is_loopback(std::string_view address) {
  return address.starts_with("127.") || address.starts_with("localhost:") || address.starts_with("[::1]:");
}

}  // namespace

void serve(const Options& options, Host host, const std::function<bool()>& interrupted, const OpenFront& open_front) {
  Ownership ownership(options.database, options.embedded);
  if (!ownership.acquire(interrupted)) return;
  Service service(options, std::move(host));
  ownership.confirm();
  const std::unique_ptr<Front> front = open_front ? open_front(service) : nullptr;
  Activity activity;
  const RpcServer rpc(service, activity, ownership.socket(), options.embedded ? "" : options.listen,
                      options.allow_custom);

  spdlog::info("database {}", options.database.string());
  if (!options.embedded && !is_loopback(options.listen)) {
    spdlog::warn("there is no authentication: whoever can reach {} can use this server", rpc.address());
  }
  if (front) front->announce();
  spdlog::info("listening on {}", rpc.address());

  const auto embedded_is_done = [&] {
    const auto busy = [&] { return service.busy(); };
    return ownership.successor_waits() ? activity.close_if_idle({}, {}, busy)
                                       : activity.close_if_idle(kEmbeddedLinger, kEmbeddedFirstCallWait, busy);
  };
  while (!interrupted() && !(options.embedded && embedded_is_done())) std::this_thread::sleep_for(kPollInterval);

  ownership.withdraw();
  spdlog::info("shutting down");
  service.close();
}

}  // namespace warptune::server
