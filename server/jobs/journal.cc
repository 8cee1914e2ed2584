#include "server/jobs/journal.h"

#include <spdlog/spdlog.h>

#include "kernels/ops/custom/custom.h"
#include "server/base/ticker.h"

namespace warptune::server {

Journal::Journal(Store& store, JobStep step, v1::Result heading, Report report)
    : store_(store),
      step_(std::move(step)),
      report_(std::move(report)),
      so_far_(std::move(heading)),
      thread_(every(std::chrono::milliseconds(100), "storing trials", [this] { flush(); })) {}

// A custom kernel's rivals are candidates of another problem or revision.
bool Journal::is_rival(const v1::Trial& trial) const {
  return !so_far_.reference().empty() && trial.candidate().family() != kernels::custom::kFamily;
}

void Journal::add(const tuner::SearchProgress& progress) {
  const std::lock_guard lock(mutex_);
  if (is_rival(progress.latest)) return;
  progress_ = progress;
  has_news_ = true;
  // A recount may still reinstate one that differs from the others, so this failure is not final.
  const bool is_provisional =
      so_far_.reference() == "majority" && progress.latest.failure().kind() == v1::Failure::KIND_WRONG;
  if (!is_provisional) unstored_.push_back(progress.latest);
  so_far_.set_tried(so_far_.tried() + 1);
  so_far_.set_failed(so_far_.failed() + (progress.latest.has_failure() ? 1 : 0));
  so_far_.set_search_seconds(std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count());
  so_far_.set_measured_unix_ms(unix_ms_now());
}

void Journal::add_failure(const v1::Trial& trial) {
  std::unique_lock lock(mutex_);
  if (is_rival(trial)) return;
  unstored_.push_back(trial);
  so_far_.set_failed(so_far_.failed() + 1);
  lock.unlock();
  try_to_flush();
}

void Journal::flush() {
  const std::lock_guard one_at_a_time(flush_mutex_);
  std::unique_lock lock(mutex_);
  if (!std::exchange(has_news_, false) && unstored_.empty()) return;
  const std::vector<v1::Trial> trials = unstored_;
  const v1::Result so_far = so_far_;
  const tuner::SearchProgress progress = progress_;
  lock.unlock();
  if (!trials.empty()) store_.jobs.add_pending_trials(step_, so_far, trials);
  report_(progress);
  lock.lock();
  unstored_.erase(unstored_.begin(), unstored_.begin() + std::ssize(trials));
}

void Journal::close_and_flush() {
  thread_ = {};
  try_to_flush();
}

void Journal::try_to_flush() {
  try {
    flush();
  } catch (const Error& error) {
    spdlog::warn("storing trials: {}", error.what());
  }
}

}  // namespace warptune::server
