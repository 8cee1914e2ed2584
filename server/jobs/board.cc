#include "server/jobs/board.h"

#include <spdlog/spdlog.h>

#include "kernels/support/fail.h"

namespace warptune::server {
namespace {

void mark_ended(v1::Job& job, v1::Job::State state, const v1::Status& status) {
  job.set_state(state);
  job.clear_progress();
  job.set_ended_unix_ms(unix_ms_now());
  if (status.code() != 0) *job.mutable_status() = status;
}

}  // namespace

int64_t unix_ms_now() {
  const auto since_epoch = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(since_epoch).count();
}

bool has_ended(const v1::Job& job) {
  return job.state() != v1::Job::STATE_QUEUED && job.state() != v1::Job::STATE_RUNNING;
}

v1::Status status_of(const Error& error) {
  v1::Status status;
  status.set_code(static_cast<int32_t>(error.code()));
  status.set_message(error.what());
  return status;
}

Board::Board(Store& store) : store_(store) {
  const Error lost(Code::kUnavailable, "the server ended before the job did; its results are kept, so submit the rest");
  for (v1::Job& job : store_.unfinished_jobs()) {
    v1::Job outcomes = job;
    store_.load_outcomes(outcomes);
    job.set_finished_count(outcomes.results_size() + outcomes.errors_size());
    mark_ended(job, v1::Job::STATE_FAILED, status_of(lost));
    store_.end_job(job);
    spdlog::warn("job {} was left unfinished by an earlier server", job.id());
  }
}

v1::Job Board::open(v1::Job job) {
  job.set_state(v1::Job::STATE_QUEUED);
  job.set_submitted_unix_ms(unix_ms_now());
  job.set_id(store_.add_job(job));
  const std::lock_guard lock(mutex_);
  live_[job.id()].job = job;
  return job;
}

void Board::update(int64_t id, const std::function<void(v1::Job&)>& change) {
  const std::lock_guard lock(mutex_);
  Live& live = live_.at(id);
  change(live.job);
  ++live.version;
  changed_.notify_all();
}

void Board::end(int64_t id, v1::Job::State state, const v1::Status& status) {
  v1::Job job = live_job(id).value_or(v1::Job());
  mark_ended(job, state, status);
  try {
    store_.end_job(job);
  } catch (const Error& error) {
    spdlog::error("cannot store the end of job {}: {}", id, error.what());
    update(id, [&](v1::Job& shown) { shown = job; });
    return;
  }
  const std::lock_guard lock(mutex_);
  live_.erase(id);
  changed_.notify_all();
}

std::optional<v1::Job> Board::live_job(int64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = live_.find(id);
  return found == live_.end() ? std::nullopt : std::optional(found->second.job);
}

v1::Job Board::get(int64_t id) const {
  std::optional<v1::Job> job = live_job(id);
  if (!job) job = store_.job(id);
  if (!job) fail(Code::kNotFound, "there is no job {}; `warptune jobs` lists them", id);
  store_.load_outcomes(*job);
  return std::move(*job);
}

Page<v1::Job> Board::list(int64_t cursor, int limit) const {
  Page<v1::Job> page = store_.jobs(cursor, limit);
  for (v1::Job& job : page.items) {
    if (has_ended(job)) continue;
    std::optional<v1::Job> latest = live_job(job.id());
    job = latest ? *latest : store_.job(job.id()).value_or(job);  // It may have ended since the page was read.
  }
  return page;
}

void Board::watch(int64_t id, const std::function<void(const v1::Job&)>& send,
                  const std::function<bool()>& wanted) const {
  constexpr std::chrono::milliseconds kAskAgainAfter{100};
  for (int64_t sent = 0; wanted();) {
    std::unique_lock lock(mutex_);
    const auto has_news = [&] { return !live_.contains(id) || live_.at(id).version != sent; };
    if (!changed_.wait_for(lock, kAskAgainAfter, has_news)) continue;
    if (live_.contains(id) && !has_ended(live_.at(id).job)) {
      const Live live = live_.at(id);
      lock.unlock();
      sent = live.version;
      send(live.job);
      continue;
    }
    lock.unlock();
    const v1::Job job = get(id);
    if (!has_ended(job)) continue;  // It is stored, and open() is about to show it.
    send(job);
    return;
  }
}

}  // namespace warptune::server
