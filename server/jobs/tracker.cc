#include "server/jobs/tracker.h"

#include <spdlog/spdlog.h>

#include "core/base/fail.h"
#include "server/base/ticker.h"

namespace warptune::server {
namespace {

bool has_ended(const v1::Job& job) {
  return job.state() != v1::Job::STATE_QUEUED && job.state() != v1::Job::STATE_RUNNING;
}

}  // namespace

v1::Status status_of(const Error& error) {
  v1::Status status;
  status.set_code(static_cast<int32_t>(error.code()));
  status.set_message(error.what());
  return status;
}

JobTracker::JobTracker(Store& store)
    : store_(store), retrier_(every(std::chrono::milliseconds(500), "storing the end of a job", [this] {
        std::vector<v1::Job> ended;
        std::unique_lock lock(mutex_);
        for (const auto& [id, live] : live_) {
          if (has_ended(live.job)) ended.push_back(live.job);
        }
        lock.unlock();
        for (const v1::Job& job : ended) store_end(job);
      })) {}

void JobTracker::track_unfinished(v1::Job job) {
  job.set_finished_count(static_cast<int32_t>(store_.jobs.finished_positions(job.id()).size()));
  const std::lock_guard lock(mutex_);
  live_[job.id()].job = job;
}

void JobTracker::reopen(int64_t id) {
  v1::Job job = live_job(id).value_or(v1::Job());
  job.set_resumed_count(job.resumed_count() + 1);
  store_.jobs.put(job, /*has_ended=*/false);
  update(id, [&](v1::Job& shown) { shown = job; });
}

void JobTracker::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

v1::Job JobTracker::open(v1::Job job, const v1::SubmitJobRequest& request, const IdempotencyKey& idempotency_key) {
  job.set_state(v1::Job::STATE_QUEUED);
  job.set_submitted_unix_ms(unix_ms_now());
  job.set_id(store_.jobs.add(job, request, idempotency_key));
  const std::lock_guard lock(mutex_);
  live_[job.id()].job = job;
  return job;
}

void JobTracker::update(int64_t id, const std::function<void(v1::Job&)>& change) {
  const std::lock_guard lock(mutex_);
  Live& live = live_.at(id);
  change(live.job);
  ++live.version;
  changed_.notify_all();
}

void JobTracker::end(int64_t id, v1::Job::State state, const v1::Status& status) {
  v1::Job job = live_job(id).value_or(v1::Job());
  job.set_state(state);
  job.clear_progress();
  job.set_ended_unix_ms(unix_ms_now());
  if (status.code() != 0) *job.mutable_status() = status;
  try {
    store_end(job);
  } catch (const Error& error) {
    spdlog::error("cannot store the end of job {} yet: {}", id, error.what());
    update(id, [&](v1::Job& shown) { shown = job; });
  }
}

void JobTracker::store_end(const v1::Job& job) {
  store_.jobs.put(job, /*has_ended=*/true);
  const std::lock_guard lock(mutex_);
  live_.erase(job.id());
  changed_.notify_all();
}

std::optional<v1::Job> JobTracker::live_job(int64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = live_.find(id);
  return found == live_.end() ? std::nullopt : std::optional(found->second.job);
}

v1::Job JobTracker::get(int64_t id) const {
  std::optional<v1::Job> job = live_job(id);
  if (!job) job = store_.jobs.find(id);
  if (!job) fail(Code::kNotFound, "there is no job {}; `warptune jobs` lists them", id);
  store_.jobs.load_outcomes(*job);
  return std::move(*job);
}

Page<v1::Job> JobTracker::list(int64_t cursor, int limit) const {
  Page<v1::Job> page = store_.jobs.list(cursor, limit);
  for (v1::Job& job : page.items) {
    if (has_ended(job)) continue;
    std::optional<v1::Job> latest = live_job(job.id());
    job = latest ? *latest : store_.jobs.find(job.id()).value_or(job);  // It may have ended since the page was read.
  }
  return page;
}

void JobTracker::watch(int64_t id, const std::function<void(const v1::Job&)>& send,
                       const std::function<bool()>& wanted) const {
  constexpr std::chrono::milliseconds kAskAgainAfter{100};
  for (int64_t sent = 0; wanted();) {
    std::unique_lock lock(mutex_);
    const auto has_news = [&] { return closed_ || !live_.contains(id) || live_.at(id).version != sent; };
    if (!changed_.wait_for(lock, kAskAgainAfter, has_news)) continue;
    const bool is_closed = closed_;
    if (!is_closed && live_.contains(id) && !has_ended(live_.at(id).job)) {
      const Live live = live_.at(id);
      lock.unlock();
      sent = live.version;
      send(live.job);
      continue;
    }
    lock.unlock();
    const v1::Job job = get(id);
    if (!has_ended(job) && is_closed) fail(Code::kUnavailable, "the server is not running job {} now", id);
    if (!has_ended(job)) continue;  // It is stored, and open() is about to show it.
    send(job);
    return;
  }
}

}  // namespace warptune::server
