#include "server/base/ticker.h"

#include <spdlog/spdlog.h>

#include <condition_variable>
#include <mutex>

namespace warptune::server {

int64_t unix_ms_now() {
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(since_epoch).count();
}

std::jthread every(std::chrono::milliseconds interval, std::string what, std::function<void()> work) {
  return std::jthread([interval, what = std::move(what), work = std::move(work)](const std::stop_token& stop) {
    std::mutex sleeping;
    std::condition_variable_any alarm;
    std::string last_failure;
    for (std::unique_lock lock(sleeping);
         !alarm.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); });) {
      try {
        work();
        last_failure.clear();
      } catch (const std::exception& error) {
        if (last_failure != error.what()) spdlog::warn("{}: {}", what, error.what());
        last_failure = error.what();
      }
    }
  });
}

}  // namespace warptune::server
