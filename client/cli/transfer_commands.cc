// export and import.
#include <fmt/core.h>

#include <cerrno>
#include <fstream>
#include <map>
#include <system_error>

#include "client/cli/commands.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/cli/result_table.h"
#include "client/rpc/connection.h"
#include "client/rpc/json.h"
#include "kernels/support/fail.h"

namespace warptune::cli {
namespace {

using Imported = v1::ImportResultsResponse;

bool exports_json(const Options& options) {
  if (options.format == "csv" && options.json)
    fail(Code::kInvalidArgument, "--json contradicts --format csv; give one");
  if (!options.format.empty()) return options.format == "jsonl";
  return options.json || options.output.ends_with(".jsonl") || options.output.ends_with(".json");
}

void write_export(const std::string& text, const std::string& path) {
  if (path.empty() || path == "-") return fmt::print("{}", text);
  std::ofstream file(path, std::ios::binary);
  if (!file) fail(Code::kInvalidArgument, "cannot write {}: {}", path, std::generic_category().message(errno));
  if (!(file << text).flush())
    fail(Code::kInternal, "cannot write {}: {}", path, std::generic_category().message(errno));
}

/// One for each row.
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

ExitStatus run_export(const Options& options) {
  const bool json = exports_json(options);
  v1::ListResultsRequest request;
  request.set_device(options.device);
  request.set_replay(options.replay);
  const v1::ListResultsResponse listing = client::Connection(options.server, options.db).list_all(request);

  std::string text = json ? "" : result_csv_header() + '\n';
  int written = 0, custom = 0;
  for (const v1::Result& result : listing.results()) {
    if (result.shipped() && !options.shipped) continue;
    const bool is_custom = result.problem().starts_with("custom ");
    ++(is_custom ? custom : written);
    if (!is_custom) text += (json ? result_as_json(result) : result_as_csv(result)) + '\n';
  }
  write_export(text, options.output);
  if (custom > 0)
    print_remark(fmt::format("Left out {} of custom kernels, which need their code.", counted(custom, "result")));
  if (written == 0) print_remark("No results. Make some with `warptune tune PROBLEM`, or add --shipped.");
  return kDone;
}

ExitStatus run_import(const Options& options) {
  if (!options.device.empty() || !options.replay.empty())
    fail(Code::kInvalidArgument, "each row names its own device; leave --device and --replay out");
  const std::string name = options.file == "-" ? "stdin" : options.file;
  const std::string bytes = read_input(options.file);
  std::vector<ResultRow> rows;
  try {
    rows = read_result_rows(bytes);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", name, error.what());
  }
  if (rows.empty()) print_remark(name + " holds no result.");

  const std::vector<Imported::Entry> entries = send_rows(rows, options);
  std::map<Imported::Verdict, int> counts;
  for (size_t n = 0; n < rows.size(); ++n) {
    const Imported::Entry& entry = entries[n];
    ++counts[entry.verdict()];
    if (options.json)
      print_line(client::to_json(entry, {{"problem", rows[n].result.problem()}, {"device", rows[n].result.device()}}));
    if (!entry.reason().empty()) print_remark(fmt::format("{}:{}: {}", name, rows[n].line, entry.reason()));
  }
  if (!options.json) {
    print_line(fmt::format("{} added, {} replaced, {} unchanged, {} passed over, {} refused.",
                           counts[Imported::VERDICT_ADDED], counts[Imported::VERDICT_REPLACED],
                           counts[Imported::VERDICT_UNCHANGED], counts[Imported::VERDICT_PASSED_OVER],
                           counts[Imported::VERDICT_REFUSED]));
  }
  if (counts[Imported::VERDICT_PASSED_OVER] > 0) print_remark("--replace takes those that were passed over.");
  return counts[Imported::VERDICT_REFUSED] > 0 ? kBadInput : kDone;
}

}  // namespace warptune::cli
