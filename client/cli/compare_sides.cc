#include "client/cli/compare_sides.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>

#include "client/cli/database_choice.h"
#include "client/cli/selection.h"
#include "core/base/environment.h"
#include "core/base/fail.h"

namespace warptune::cli {
namespace {

Side job_side(int64_t id, const Options& options) {
  require_named_database(options);
  const v1::Job job = client::Connection(options.server, options.db).get_job(id);
  if (job.state() == v1::Job::STATE_QUEUED || job.state() == v1::Job::STATE_RUNNING) {
    fail(Code::kInvalidArgument, "job {0} has not ended; wait for it with `warptune jobs {0} --watch`", id);
  }
  return {fmt::format("job {} on {}", id, device_label(job.device())), job.results(), job.kind() == v1::JOB_KIND_BENCH};
}

/// From the file's own server, which WARPTUNE_SERVER would otherwise stand in for.
Repeated<v1::Result> results_in(const std::string& file, const v1::ListResultsRequest& request) {
  const std::string named = environment_variable("WARPTUNE_SERVER");
  unsetenv("WARPTUNE_SERVER");
  client::Connection connection("", file);
  if (!named.empty()) setenv("WARPTUNE_SERVER", named.c_str(), 1);
  return connection.list_all(request).results();
}

Side database_side(const std::string& file, const Options& options) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored) || std::filesystem::is_empty(file, ignored)) {
    fail(Code::kInvalidArgument, "there is no database {}", file);
  }
  v1::ListResultsRequest request;
  request.set_device(options.device);
  request.set_replay(options.replay);
  Side side{"database " + file, results_in(file, request)};
  // Shipped results are in the program, and would be the same on both sides.
  const auto is_shipped = [](const v1::Result& result) { return result.shipped(); };
  side.results.erase(std::remove_if(side.results.begin(), side.results.end(), is_shipped), side.results.end());
  return side;
}

Side device_side(const std::string& device, const Options& options) {
  require_named_database(options);
  v1::ListResultsRequest request;
  request.set_device(device);
  Side side{device, client::Connection(options.server, options.db).list_all(request).results()};
  if (!side.results.empty()) side.label = device_label(side.results[0].device());
  return side;
}

Side unfiltered_side(const std::string& word, const Options& options) {
  if (word.empty()) fail(Code::kInvalidArgument, "a side is empty; give a job's number, a database or a device");
  int64_t id = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), id);
  if (error == std::errc() && end == word.data() + word.size()) return job_side(id, options);
  return word.find_first_of("./") == std::string::npos ? device_side(word, options) : database_side(word, options);
}

}  // namespace

Side read_side(const std::string& word, const Options& options) {
  const Selection selection(options);
  Side side = unfiltered_side(word, options);
  selection.narrow(side.results);
  return side;
}

}  // namespace warptune::cli
