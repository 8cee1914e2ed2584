// The wall clock, and periodic work.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <thread>

namespace warptune::server {

int64_t unix_ms_now();

/// A thread that does `work` after each interval until it is destroyed. A failure is logged under `what`, unless it
/// is the same as the last.
std::jthread every(std::chrono::milliseconds interval, std::string what, std::function<void()> work);

}  // namespace warptune::server
