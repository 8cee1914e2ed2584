#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <thread>

#include "kernels/jit/compiler.h"
#include "server/jobs/task.h"

namespace warptune::server {

/// Keeps the compiler busy with a task's coming problems while the GPU measures the present one. It has a thread of its
/// own, because choosing what to compile takes a while. What has not been compiled when it is destroyed is dropped.
class CompileAhead {
 public:
  /// `order` has the positions of the problems as they will be taken. The references must outlive it.
  CompileAhead(const Task& task, std::vector<size_t> order, jit::Compiler& compiler);

  /// The search at this place in the order is starting.
  void reach(size_t rank);

 private:
  void run(const Task& task, jit::Compiler& compiler, const std::stop_token& stop);

  const std::vector<size_t> order_;
  std::mutex mutex_;
  std::condition_variable_any moved_;
  size_t reached_ = 0;
  std::jthread thread_;
};

}  // namespace warptune::server
