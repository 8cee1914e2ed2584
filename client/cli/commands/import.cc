#include "client/cli/commands.h"
#include "client/cli/import_report.h"
#include "client/cli/input.h"
#include "client/cli/result_table.h"
#include "core/base/error_context.h"

namespace warptune::cli {
namespace {

/// Returns the server's verdict on each row.
std::vector<Imported::Entry> send_rows(const std::vector<ResultRow>& rows, const Options& options) {
  constexpr int kRowsInACall = 1000;
  client::Connection connection(options.server, options.db);
  std::vector<Imported::Entry> entries(rows.size());
  for (size_t next = 0; next < rows.size();) {
    v1::ImportResultsRequest request;
    request.set_replace(options.replace);
    std::vector<size_t> sent;
    for (; next < rows.size() && request.results_size() < kRowsInACall; ++next) {
      entries[next].set_verdict(Imported::VERDICT_REFUSED);
      entries[next].set_reason(rows[next].mistake);
      if (!rows[next].mistake.empty()) continue;
      *request.add_results() = rows[next].result;
      sent.push_back(next);
    }
    const Imported response = connection.import_results(request);
    for (int n = 0; n < response.entries_size(); ++n) entries[sent.at(n)] = response.entries(n);
  }
  return entries;
}

}  // namespace

ExitStatus run_import(const Options& options) {
  if (!options.device.empty() || !options.replay.empty())
    fail(Code::kInvalidArgument, "each row names its own device; leave --device and --replay out");
  const std::string name = options.file == "-" ? "stdin" : options.file;
  const std::string bytes = read_user_file(options.file);
  const std::vector<ResultRow> rows = with_context(name, [&] { return read_result_rows(bytes); });
  if (rows.empty()) print_remark(name + " holds no result.");

  const std::vector<Imported::Entry> entries = send_rows(rows, options);
  ImportReport report(options.json);
  for (size_t n = 0; n < rows.size(); ++n)
    report.add(fmt::format("{}:{}", name, rows[n].line), rows[n].result, entries[n]);
  return report.finish();
}

}  // namespace warptune::cli
