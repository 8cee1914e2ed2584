#include "tuner/timing/energy.h"

#include <chrono>
#include <future>
#include <thread>

#include "core/launch/gpu_state.h"
#include "warptune/error.h"

namespace warptune::tuner {
namespace {

using namespace std::chrono_literals;
using EnergyClock = std::chrono::steady_clock;

/// Until the clocks and the counter follow the new load.
constexpr auto kEnergyWarmUp = 150ms;
constexpr auto kEnergyWindow = 250ms;

struct EnergyReading {
  EnergyClock::time_point time;
  double joules;
};

/// Only at a step does the counter say what has been used until then.
EnergyReading next_step(const std::string& uuid) {
  const auto deadline = EnergyClock::now() + 2s;
  for (const double before = launch::read_energy(uuid); EnergyClock::now() < deadline;
       std::this_thread::sleep_for(500us)) {
    if (const double joules = launch::read_energy(uuid); joules != before) return {EnergyClock::now(), joules};
  }
  throw Error(Code::kFailedPrecondition, "this GPU's energy counter stands still; leave --objective out");
}

double watts_now(const std::string& uuid) {
  const EnergyReading first = next_step(uuid);
  std::this_thread::sleep_for(kEnergyWindow);
  const EnergyReading last = next_step(uuid);
  return (last.joules - first.joules) / std::chrono::duration<double>(last.time - first.time).count();
}

}  // namespace

double joules_of(const std::string& uuid, const std::function<void()>& work) {
  for (const auto warm = EnergyClock::now() + kEnergyWarmUp; EnergyClock::now() < warm;) work();
  std::future<double> watts = std::async(std::launch::async, watts_now, uuid);
  const auto start = EnergyClock::now();
  int calls = 0;
  do {
    work();
    ++calls;
  } while (watts.wait_for(0s) != std::future_status::ready);
  const std::chrono::duration<double> elapsed = EnergyClock::now() - start;
  return watts.get() * elapsed.count() / calls;
}

}  // namespace warptune::tuner
