#include "server/base/metrics.h"

#include <absl/status/status.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "core/problem/result.h"

namespace warptune::server {
namespace {

double resident_bytes() {
  double pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident_pages;
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

}  // namespace

struct Metrics::Series {
  using Counters = prometheus::Family<prometheus::Counter>;

  Counters& counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  prometheus::Family<prometheus::Gauge>& gauges(const char* name, const char* help) {
    return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
  }
  prometheus::Gauge& gauge(const char* name, const char* help) { return gauges(name, help).Add({}); }

  prometheus::Registry registry;
  Counters& calls = counters("warptune_rpcs_total", "RPCs that have ended.");
  const prometheus::Histogram::BucketBoundaries bounds{1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10};
  prometheus::Family<prometheus::Histogram>& call_seconds =
      prometheus::BuildHistogram().Name("warptune_rpc_seconds").Help("How long RPCs took.").Register(registry);
  Counters& lookups = counters("warptune_lookups_total", "Lookups that were answered.");
  std::array<prometheus::Counter*, 3> by_source{&lookups.Add({{"source", "exact"}}),
                                                &lookups.Add({{"source", "nearest"}}),
                                                &lookups.Add({{"source", "default"}})};
  Counters& searches = counters("warptune_searches_total", "Searches that have ended.");
  Counters& disturbed = counters("warptune_disturbed_searches_total", "Those on a GPU that was shared or throttled.");
  Counters& seconds = counters("warptune_search_seconds_total", "The time of those searches.");
  Counters& trials = counters("warptune_trials_total", "Their candidates.");
  prometheus::Gauge& jobs = gauge("warptune_jobs", "Jobs that are queued or running.");
  prometheus::Gauge& running = gauge("warptune_running_searches", "Searches under way.");
  prometheus::Gauge& memory = gauge("process_resident_memory_bytes", "The server's memory, without its workers'.");
  prometheus::Family<prometheus::Gauge>& snapshot_time =
      gauges("warptune_snapshot_timestamp_seconds", "When the snapshot that is served was written.");
};

Metrics::Metrics() : series_(std::make_unique<Series>()) {}

Metrics::~Metrics() = default;

void Metrics::count_call(const char* method, int code, std::chrono::duration<double> time) {
  series_->calls.Add({{"method", method}, {"code", absl::StatusCodeToString(static_cast<absl::StatusCode>(code))}})
      .Increment();
  series_->call_seconds.Add({{"method", method}}, series_->bounds).Observe(time.count());
}

void Metrics::count_lookup(v1::LookupResponse::Source source) {
  series_->by_source.at(source - v1::LookupResponse::SOURCE_EXACT)->Increment();
}

void Metrics::count_search(const v1::Result& result) {
  const std::string& device = result.device();
  series_->searches.Add({{"device", device}}).Increment();
  series_->disturbed.Add({{"device", device}}).Increment(is_disturbed(result) ? 1 : 0);
  series_->seconds.Add({{"device", device}}).Increment(result.search_seconds());
  series_->trials.Add({{"device", device}, {"outcome", "passed"}}).Increment(result.tried() - result.failed());
  series_->trials.Add({{"device", device}, {"outcome", "failed"}}).Increment(result.failed());
}

void Metrics::set_load(int64_t jobs, int64_t searches) {
  series_->jobs.Set(static_cast<double>(jobs));
  series_->running.Set(static_cast<double>(searches));
}

void Metrics::set_snapshot_time(int64_t unix_seconds) {
  series_->snapshot_time.Add({}).Set(static_cast<double>(unix_seconds));
}

std::string Metrics::text() const {
  series_->memory.Set(resident_bytes());
  return prometheus::TextSerializer().Serialize(series_->registry.Collect());
}

}  // namespace warptune::server
