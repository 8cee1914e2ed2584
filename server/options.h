#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

namespace warptune::server {

/// Every setting of a server. The command line and the environment are read once, into this.
struct Options {
  std::string listen = "127.0.0.1:7471";
  std::filesystem::path database;
  std::filesystem::path cubin_cache;
  std::string device;                ///< For requests that name none.
  std::string replay;                ///< Likewise. Only here may it be the path of a file.
  std::filesystem::path recordings;  ///< A folder of further NAME.recording files.
  std::vector<int> gpus;             ///< The ordinals that may be used. Empty means all.
  bool no_shipped = false;
  bool tune_misses = false;
  std::chrono::milliseconds miss_interval{1'000};  ///< How often misses are stored, and the next one is queued.
  bool allow_custom = false;                       ///< From every client, not only those of the private socket.
  bool embedded = false;
  std::chrono::milliseconds worker_linger{20'000};  ///< How long a GPU is held after its last job.
};

}  // namespace warptune::server
