#include "client/rpc/job_watch.h"

#include <thread>
#include <utility>

#include "client/rpc/forks.h"
#include "core/base/fail.h"

namespace warptune::client {

bool has_ended(const v1::Job& job) {
  return job.state() == v1::Job::STATE_DONE || job.state() == v1::Job::STATE_FAILED ||
         job.state() == v1::Job::STATE_CANCELLED;
}

void throw_if_unsuccessful(const v1::Job& job) {
  if (job.state() == v1::Job::STATE_CANCELLED) fail(Code::kCancelled, "job {} was cancelled", job.id());
  if (job.state() == v1::Job::STATE_FAILED) throw Error(static_cast<Code>(job.status().code()), job.status().message());
}

JobWatch::JobWatch(std::shared_ptr<Connection> connection, v1::Job job)
    : connection_(std::move(connection)), id_(job.id()), job_(std::move(job)) {}

bool JobWatch::wait_for(std::chrono::milliseconds timeout) {
  claim_grpc();
  std::unique_lock lock(mutex_);
  if (has_ended(job_)) return true;
  if (!follower_.joinable()) {
    error_ = nullptr;
    follower_ = std::jthread([this](const std::stop_token& stop) { follow(stop); });
  }
  changed_.wait_for(lock, timeout, [&] { return has_ended(job_) || error_; });
  if (error_ && !has_ended(job_)) {
    follower_ = {};  // Joining under the lock is safe, since setting error_ was the thread's last step.
    std::rethrow_exception(error_);
  }
  return has_ended(job_);
}

v1::Job JobWatch::latest() const {
  claim_grpc();
  const std::lock_guard lock(mutex_);
  return job_;
}

v1::Job JobWatch::current() const {
  v1::Job job = latest();
  return has_ended(job) ? job : connection_->get_job(id_);
}

void JobWatch::cancel() const {
  if (!has_ended(latest())) connection_->cancel_job(id_);
}

void JobWatch::follow(const std::stop_token& stop) {
  std::optional<std::chrono::steady_clock::time_point> give_up;
  const auto record = [&](const v1::Job& job) {
    give_up.reset();
    const std::lock_guard lock(mutex_);
    job_ = job;
    changed_.notify_all();
  };
  try {
    // A server that restarts goes on with the job.
    constexpr std::chrono::seconds kRestartWait{10};
    constexpr std::chrono::milliseconds kPause{100};
    while (!has_ended(latest())) {
      try {
        connection_->watch_job(id_, record, stop);
      } catch (const Error& error) {
        if (error.code() != Code::kUnavailable || stop.stop_requested()) throw;
        if (!give_up) give_up = std::chrono::steady_clock::now() + kRestartWait;
        if (std::chrono::steady_clock::now() > *give_up)
          fail(error.code(), "job {} will go on when its server does: {}", id_, error.what());
        std::this_thread::sleep_for(kPause);
      }
    }
  } catch (...) {
    const std::lock_guard lock(mutex_);
    error_ = std::current_exception();
    changed_.notify_all();
  }
}

}  // namespace warptune::client
