#include "server/base/ticker.h"

#include <spdlog/spdlog.h>

#include <condition_variable>
#include <mutex>

namespace warptune::server {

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
