#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace warptune::server {

struct Security {
  std::filesystem::path tokens;
  std::filesystem::path tls_certificate;
  std::filesystem::path tls_key;
  bool insecure = false;      ///< It may listen beyond loopback without all of those.
  bool allow_custom = false;  ///< Over the network, and not only on the private socket.
};

/// Every setting of a server. The command line and the environment are read once, into this.
struct Options {
  std::string listen = "127.0.0.1:7471";
  std::string front_address;  ///< The dashboard's, if there is one.
  std::filesystem::path database;
  std::filesystem::path cubin_cache;
  uint64_t cache_limit_bytes = uint64_t{10} << 30;
  std::string device;                ///< For requests that name none.
  std::string replay;                ///< Likewise. Only here may it be the path of a file.
  std::filesystem::path recordings;  ///< A folder of further NAME.recording files.
  std::vector<int> gpus;             ///< The ordinals that may be used. Empty means all.
  bool no_shipped = false;
  bool tune_misses = false;
  std::chrono::milliseconds miss_interval{1'000};  ///< How often misses are stored, and the next one is queued.
  bool embedded = false;
  bool stand_in = false;   ///< If the database is absent or of an older format, serve a private one in its place.
  bool read_only = false;  ///< The database is a snapshot, which is not owned.
  Security security;
  int64_t most_jobs = 10'000;               ///< That have not ended.
  int64_t most_problems = 1'000'000;        ///< In those jobs.
  std::chrono::milliseconds drain{20'000};  ///< How long the searches under way may go on when the server is to stop.
  std::chrono::milliseconds worker_linger{20'000};  ///< How long a GPU is held after its last job.
};

}  // namespace warptune::server
