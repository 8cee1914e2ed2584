#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <fstream>
#include <functional>
#include <set>
#include <thread>

#include "core/base/paths.h"
#include "test/scratch_folder.h"
#include "tuner/worker/worker_bench.h"

namespace warptune::tuner {

/// For tests that start fake_worker.cc. Each must leave no child process behind, dead or alive.
class FakeWorkerTest : public testing::Test {
 protected:
  FakeWorkerTest() { setenv("FAKE_WORKER_FOLDER", folder_.path().c_str(), 1); }
  ~FakeWorkerTest() override { EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1); }

  void write(const std::string& name, const std::string& order = "") const { std::ofstream(folder_ / name) << order; }

  /// All that the workers have started on, in order.
  [[nodiscard]] std::vector<std::string> orders() const {
    std::vector<std::string> orders;
    std::ifstream log(folder_ / "log");
    for (std::string pid, order; log >> pid >> order;) orders.push_back(order);
    return orders;
  }

  [[nodiscard]] std::set<pid_t> workers() const {
    std::set<pid_t> pids;
    std::ifstream log(folder_ / "log");
    for (std::string pid, order; log >> pid >> order;) pids.insert(std::stoi(pid));
    return pids;
  }

  static bool soon(const std::function<bool()>& condition) {
    for (int tries = 0; tries < 4000 && !condition(); ++tries)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    return condition();
  }

  static bool has_ended(pid_t pid) {
    std::string status;
    std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), status);
    return status.empty() || status.find(") Z ") != std::string::npos;
  }

  test::ScratchFolder folder_;
  WorkerOptions options_{.program = program_path("fake_worker"), .cache_dir = folder_ / "cache"};
};

}  // namespace warptune::tuner
