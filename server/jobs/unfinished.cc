#include "server/jobs/unfinished.h"

#include <spdlog/spdlog.h>

#include "core/base/fail.h"

namespace warptune::server {

UnfinishedJobs::UnfinishedJobs(const JobContext& context, Queue& queue) : context_(context), queue_(queue) {
  for (const v1::Job& job : context_.store.jobs.unfinished()) {
    context_.tracker.track_unfinished(job);
    if (job.for_miss()) {
      context_.tracker.end(job.id(), v1::Job::STATE_CANCELLED, status_of(given_way()));
    } else {
      ids_.insert(job.id());
    }
  }
}

void UnfinishedJobs::resume_all() {
  for (const v1::Job& job : context_.store.jobs.unfinished()) {
    try {
      resume(job.id());
    } catch (const Error& error) {
      spdlog::warn("{}", error.what());
    }
  }
}

void UnfinishedJobs::resume(int64_t id) {
  const std::lock_guard lock(mutex_);
  if (!ids_.contains(id)) return;
  if (const std::optional<v1::SubmitJobRequest> request = context_.store.jobs.request_of(id)) {
    try {
      Task task = make_task(*request, context_);
      if (!task.why_no_gpu.empty())
        fail(Code::kFailedPrecondition, "there is no {} to run on ({})", task.target.device.name(), task.why_no_gpu);
      queue_.resume(id, std::move(task));
    } catch (const Error& error) {
      fail(error.code() == Code::kUnavailable ? Code::kUnavailable : Code::kFailedPrecondition,
           "job {0} stays queued for a server that can run it, or until `warptune jobs {0} --cancel`: {1}", id,
           error.what());
    }
  } else {
    context_.tracker.end(id, v1::Job::STATE_FAILED,
                         status_of({Code::kUnavailable,
                                    "the server ended before the job did, and had not stored its request; its "
                                    "results are kept, so submit the rest"}));
  }
  ids_.erase(id);
}

void UnfinishedJobs::cancel(int64_t id) {
  const std::lock_guard lock(mutex_);
  if (ids_.erase(id) > 0) context_.tracker.end(id, v1::Job::STATE_CANCELLED, status_of(cancellation()));
}

}  // namespace warptune::server
