#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "warptune/v1/tuner.pb.h"

namespace warptune::server {

/// What Prometheus reads. docs/deploy.md lists it. Thread-safe.
class Metrics {
 public:
  Metrics();
  ~Metrics();
  Metrics(const Metrics&) = delete;
  Metrics& operator=(const Metrics&) = delete;

  /// `code` is gRPC's.
  void count_call(const char* method, int code, std::chrono::duration<double> time);
  void count_lookup(v1::LookupResponse::Source source);
  void count_search(const v1::Result& result);
  void set_load(int64_t jobs, int64_t searches);
  /// When the snapshot that a replica serves was written. Other servers have no such series.
  void set_snapshot_time(int64_t unix_seconds);

  /// In the text format.
  [[nodiscard]] std::string text() const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace warptune::server
