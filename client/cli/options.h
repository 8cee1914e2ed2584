// The command line, parsed.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace warptune::cli {

enum ExitStatus { kDone = 0, kFailed = 1, kBadInput = 2 };

/// The flags of every command. Each command reads its own.
struct Options {
  ExitStatus (*command)(const Options&) = nullptr;

  std::string server;
  std::string db;
  std::string device;
  std::string replay;
  bool json = false;

  std::vector<std::string> words;  ///< The positional arguments, such as the words of a PROBLEM.
  std::string file;
  std::string shard;

  std::string tokens;  ///< This and the next three say how to read the file.
  std::optional<int64_t> tp;
  std::string dtype;
  bool strict = false;
  bool names = false;

  std::string format;  ///< This and the next three are for export and import.
  std::optional<std::string> export_folder;
  std::string output;
  bool shipped = false;
  bool replace = false;
  int64_t after = 0;

  std::optional<std::string> keep;  ///< This and the next are for db prune and db forget.
  bool dry_run = false;

  std::string budget;
  std::string total_budget;
  std::string strategy;
  int trials = 0;  ///< 0 if it is not given.
  uint64_t seed = 0;
  std::string space_file;
  std::string config;
  std::string objective;
  bool fresh = false;
  std::string against;
  bool profile = false;
  std::string t4;
  std::string form;  ///< What `show` prints.
  bool detach = false;
  int priority = 0;
  std::string request_id;
  bool no_libraries = false;
  std::optional<int> limit;
  bool list_trials = false;

  std::string ray;
  int actors = 0;  ///< 0 if it is not given.

  std::string shell;

  std::string operation;  ///< This and the next four choose among results.
  std::string type;
  std::vector<std::string> sizes;
  bool stale = false;
  bool current = false;
  std::optional<std::string> noise;
  std::optional<std::string> regression;

  std::optional<int64_t> job;
  bool watch = false;
  bool cancel = false;
};

/// Returns a request for the device or the recording that the flags name.
template <class Request>
Request request_for(const Options& options) {
  Request request;
  request.set_device(options.device);
  request.set_replay(options.replay);
  return request;
}

}  // namespace warptune::cli
