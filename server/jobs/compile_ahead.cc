#include "server/jobs/compile_ahead.h"

#include <spdlog/spdlog.h>

namespace warptune::server {

CompileAhead::CompileAhead(const Task& task, std::vector<size_t> order, jit::Compiler& compiler)
    : order_(std::move(order)),
      thread_([this, &task, &compiler](const std::stop_token& stop) { run(task, compiler, stop); }) {}

void CompileAhead::reach(size_t rank) {
  const std::lock_guard lock(mutex_);
  reached_ = std::max(reached_, rank);
  moved_.notify_one();
}

void CompileAhead::run(const Task& task, jit::Compiler& compiler, const std::stop_token& stop) {
  constexpr size_t kMostAhead = 32;
  for (size_t next = 0; next < order_.size() && !stop.stop_requested(); ++next) {
    {
      std::unique_lock lock(mutex_);
      if (!moved_.wait(lock, stop, [&] { return next < reached_ + kMostAhead; })) return;
      if (next < reached_) continue;
    }
    try {
      tuner::compile_ahead(task.problems[order_[next]], task.target.device, compiler, stop);
    } catch (const std::exception& error) {
      // The problem's own search will meet the same error, and report it.
      spdlog::debug("cannot compile ahead for {}: {}", task.problems[order_[next]].text(), error.what());
    }
  }
}

}  // namespace warptune::server
