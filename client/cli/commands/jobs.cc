#include <fmt/core.h>

#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/job_progress.h"
#include "client/cli/output.h"
#include "client/cli/report.h"
#include "client/rpc/json.h"

namespace warptune::cli {
namespace {

void print_jobs(const Repeated<v1::Job>& jobs, bool json) {
  if (json) {
    for (const v1::Job& job : jobs) print_line(client::to_json(job));
    return;
  }
  TextTable table({{"id"},
                   {"kind", kLeft},
                   {"state", kLeft},
                   {"device", kLeft},
                   {"client", kLeft},
                   {"priority"},
                   {"problems"},
                   {"submitted", kLeft},
                   {"seconds"}});
  for (const v1::Job& job : jobs) {
    const double seconds = static_cast<double>(job.ended_unix_ms() - job.submitted_unix_ms()) / 1e3;
    table.add({std::to_string(job.id()),
               job.for_miss() ? "miss" : client::enum_word(v1::JobKind_descriptor(), job.kind()),
               client::enum_word(v1::Job::State_descriptor(), job.state()), job.device(), job.client(),
               job.priority() != 0 ? std::to_string(job.priority()) : "",
               fmt::format("{}/{}", job.finished_count(), job.problem_count()), date_and_time(job.submitted_unix_ms()),
               job.ended_unix_ms() > 0 ? figure(seconds) : ""});
  }
  table.print();
  if (jobs.empty()) print_remark("No jobs yet. Start one with `warptune tune PROBLEM`.");
}

}  // namespace

ExitStatus run_jobs(const Options& options) {
  require_named_database(options);
  const auto connection = std::make_shared<client::Connection>(options.server, options.db);
  if (!options.job) {
    print_jobs(connection->list_all(v1::ListJobsRequest()).jobs(), options.json);
    return kDone;
  }
  if (options.cancel) connection->cancel_job(*options.job);
  v1::Job job = connection->get_job(*options.job);
  if (options.watch || options.cancel) job = follow_to_end(connection, std::move(job));
  if (options.watch) return report_outcome(job, options.json);

  print_jobs({&job, &job + 1}, options.json);
  if (!options.json && !options.cancel) {
    if (job.finished_count() > 0) print_line("");
    report_outcome(job, false);
  }
  return kDone;
}

}  // namespace warptune::cli
