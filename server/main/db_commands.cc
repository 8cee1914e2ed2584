#include "server/main/db_commands.h"

#include <google/protobuf/util/delimited_message_util.h>

#include <limits>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/base/fail.h"
#include "core/base/output_file.h"
#include "core/base/printable.h"
#include "server/store/snapshot.h"
#include "server/store/store.h"

namespace warptune::server {

void run_db_check(const std::filesystem::path& database, bool json) {
  const Contents contents = check_database(database);
  if (!json) {
    return fmt::print("{} is sound: format {}, {} results, {} trials, {} unfinished jobs\n",
                      printable(database.native()), contents.format, contents.results, contents.trials,
                      contents.unfinished_jobs);
  }
  const nlohmann::ordered_json line{{"database", database.string()},
                                    {"format", contents.format},
                                    {"results", contents.results},
                                    {"trials", contents.trials},
                                    {"unfinished_jobs", contents.unfinished_jobs}};
  fmt::print("{}\n", printable(line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)));
}

void run_db_dump(const std::filesystem::path& database, int64_t after, const std::filesystem::path& file) {
  constexpr size_t kBatchBytes = 1 << 20;
  constexpr int kPageSize = 100;
  OutputFile output(file);
  // A copy is checked for damage and brought to today's format. For only the newest results it would cost too much.
  const bool in_place = after > 0 && !has_older_format(database);
  const std::unique_ptr<TemporaryDatabase> copy = in_place ? nullptr : working_copy_of(database);
  const Store store(in_place ? database : copy->path(), in_place ? Store::Access::kRead : Store::Access::kWrite);

  v1::ImportResultsRequest batch;
  const auto send = [&] {
    for (const v1::Device& device : store.devices.all()) *batch.add_devices() = device;
    std::ostringstream delimited;
    google::protobuf::util::SerializeDelimitedToOstream(batch, &delimited);
    output.write(delimited.view());
    batch.Clear();
  };
  size_t bytes = 0;
  int64_t cursor = after;
  do {
    Page<v1::Result> page = store.searches.current("", "", cursor, kPageSize);
    for (v1::Result& result : page.items) {
      v1::ImportResultsRequest::Trials& trials = *batch.add_trials();
      for (v1::Trial& trial : store.searches.trials(result.id(), 0, std::numeric_limits<int>::max()).items) {
        trial.clear_launch_digest();
        if (trial.has_timing()) trial.mutable_timing()->clear_samples_us();
        *trials.add_trials() = std::move(trial);
      }
      bytes += trials.ByteSizeLong() + result.ByteSizeLong();
      *batch.add_results() = std::move(result);
      if (bytes < kBatchBytes) continue;
      send();
      bytes = 0;
    }
    cursor = page.next;
  } while (cursor != 0);
  send();
  output.commit();
}

}  // namespace warptune::server
