#include "server/web/result_index.h"

#include <limits>
#include <utility>

#include "core/base/spelling.h"
#include "core/problem/problem.h"

namespace warptune::server::web {

const v1::Trial& library_of(const v1::Result& result) {
  for (const v1::Trial& rival : result.rivals()) {
    if (rival.candidate().library_version() > 0) return rival;
  }
  return result.library();
}

Entry::Entry(v1::Result from) : result(std::move(from)) {
  if (result.own().has_timing()) result.mutable_own()->mutable_timing()->clear_samples_us();
  if (result.library().has_timing()) result.mutable_library()->mutable_timing()->clear_samples_us();
  try {
    facts = facts_of(parse_problem(result.problem()));
  } catch (const Error&) {
    facts.operation = "unknown";  // Another release wrote it. It is listed, but no filter allows it.
  }
  searched = lower_case(result.problem() + ' ' + result.name() + ' ' + winner().candidate().family());
  time_us = winner().timing().median_us();
  tflops = tflops_of(winner());
  gb_per_s = time_us > 0 ? result.bytes() / time_us / 1e3 : 0;
  share_of_limit = warptune::share_of_limit(result, winner());
  const v1::Timing &own = result.own().timing(), &library = library_of(result).timing();
  ratio = own.median_us() > 0 ? library.median_us() / own.median_us() : 0;
  loses = ratio > 0 && library.high_us() < own.low_us();
}

double Entry::tflops_of(const v1::Trial& trial) const {
  return trial.timing().median_us() > 0 ? result.flops() / trial.timing().median_us() / 1e6 : 0;
}

// Unless it is removed, a result is only ever replaced by one with a higher id. It turns stale when a driver is found
// to have changed, or when a job brings a new revision of its custom kernel.
std::shared_ptr<const Entries> ResultIndex::current() {
  const std::lock_guard lock(mutex_);
  const Store& store = service_.store();
  if (const int64_t removals = store.remover.version(); std::exchange(known_removals_, removals) != removals) {
    entries_.reset();
    last_result_ = 0;
  }
  const std::string drivers_now = drivers();
  const std::vector<v1::Job> jobs = store.jobs.list(0, 1).items;
  const int64_t job_now = jobs.empty() ? 0 : jobs.front().id();
  std::vector<v1::Result> added = store.searches.current("", "", last_result_, std::numeric_limits<int>::max()).items;
  if (entries_ && added.empty() && drivers_now == drivers_ && job_now == last_job_) return entries_;

  Entries entries = entries_ ? *entries_ : Entries();
  for (const std::shared_ptr<const Entry>& entry : entries) {
    const bool may_differ = drivers_now != drivers_ || (job_now != last_job_ && entry->facts.operation == "custom");
    if (may_differ && service_.results().is_stale(entry->result) != entry->result.stale()) put(entry->result, entries);
  }
  const int64_t newest = added.empty() ? last_result_ : added.back().id();
  if (!entries_) {
    positions_.clear();
    // A cursor of -1 starts at the shipped results.
    Page<v1::Result> shipped = service_.results().list("", "", -1, std::numeric_limits<int>::max());
    for (v1::Result& result : shipped.items) put(std::move(result), entries);
  }
  for (v1::Result& result : added) put(std::move(result), entries);
  last_result_ = newest;
  last_job_ = job_now;
  drivers_ = drivers_now;
  return entries_ = std::make_shared<const Entries>(std::move(entries));
}

void ResultIndex::put(v1::Result result, Entries& entries) {
  service_.results().annotate(result);
  const size_t at = positions_.try_emplace(result.device() + ' ' + result.problem(), entries.size()).first->second;
  if (at >= entries.size()) entries.resize(at + 1);
  entries[at] = std::make_shared<const Entry>(std::move(result));
}

std::string ResultIndex::drivers() const {
  std::string all;
  const std::shared_ptr<const GpuList> gpu_list = service_.devices().inventory().any();
  for (const tuner::Gpu& gpu : gpu_list->gpus) all += gpu.device.name() + gpu.device.driver();
  return all;
}

}  // namespace warptune::server::web
