#include "server/main/replica.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "core/base/fail.h"
#include "core/base/files.h"
#include "server/base/ticker.h"
#include "server/store/snapshot.h"

namespace warptune::server {
namespace {

bool has_held_results(const Service& service) { return last_search_id(*service.store().database.reader()) > 0; }

struct ServedCopy {
  std::unique_ptr<TemporaryDatabase> database;
  std::optional<Service> service;
};

}  // namespace

Replica::Replica(Options options, Host host) : options_(std::move(options)), host_(std::move(host)) {
  host_.key.clear();
  host_.probe_gpus = []() -> std::vector<tuner::Gpu> { fail(Code::kFailedPrecondition, "a replica uses no GPU"); };
  follow_file();
  follower_ = every(std::chrono::milliseconds(500), "keeping the snapshot before", [this] { follow_file(); });
}

std::shared_ptr<Service> Replica::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

void Replica::follow_file() {
  const std::string state = file_state(options_.database);
  if (state == file_state_) return;
  struct stat status{};
  stat(options_.database.c_str(), &status);
  const auto copy = std::make_shared<ServedCopy>();
  Options options = options_;
  try {
    copy->database = working_copy_of(options_.database);
    options.database = copy->database->path();
    copy->service.emplace(options, host_);
    if (const auto before = current(); before && has_held_results(*before) && !has_held_results(*copy->service))
      fail(Code::kFailedPrecondition, "{} is now a database that has never held a result", options_.database.string());
  } catch (const Error& error) {
    if (error.code() != Code::kResourceExhausted) file_state_ = state;  // Trying again would not help.
    throw;
  }
  file_state_ = state;
  std::shared_ptr<Service> service(copy, &*copy->service);
  host_.metrics->set_snapshot_time(status.st_mtim.tv_sec);
  spdlog::info("serving the snapshot {}", options_.database.string());
  const std::lock_guard lock(mutex_);
  current_.swap(service);
}

}  // namespace warptune::server
