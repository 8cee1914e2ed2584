#include "client/rpc/job_watch.h"

#include <utility>

#include "client/rpc/forks.h"
#include "kernels/support/fail.h"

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
    follower_ = {};  // Safe under the lock: setting error_ was the last thing that it did.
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
  const auto record = [this](const v1::Job& job) {
    const std::lock_guard lock(mutex_);
    job_ = job;
    changed_.notify_all();
  };
  try {
    connection_->watch_job(id_, record, stop);
    if (!has_ended(latest())) fail(Code::kUnavailable, "the server stopped before job {} ended; see its log", id_);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    error_ = std::current_exception();
    changed_.notify_all();
  }
}

}  // namespace warptune::client
