// `warptune import` and `db merge`, which store results that were measured elsewhere.
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>

#include <fstream>
#include <map>

#include "client/cli/commands.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/cli/programs.h"
#include "client/cli/result_table.h"
#include "client/rpc/json.h"
#include "core/base/error_context.h"
#include "core/base/files.h"
#include "core/base/paths.h"
#include "core/base/process.h"

namespace warptune::cli {
namespace {

using Imported = v1::ImportResultsResponse;

/// Prints what the server did with each result.
class ImportReport {
 public:
  explicit ImportReport(bool json) : json_(json) {}

  void add(const std::string& place, const v1::Result& result, const Imported::Entry& entry) {
    ++counts_[entry.verdict()];
    if (json_) print_line(client::to_json(entry, {{"problem", result.problem()}, {"device", result.device()}}));
    if (!entry.reason().empty()) print_remark(fmt::format("{}: {}", place, entry.reason()));
  }

  ExitStatus finish() {
    if (!json_) {
      print_line(fmt::format("{} added, {} replaced, {} unchanged, {} passed over, {} refused.",
                             counts_[Imported::VERDICT_ADDED], counts_[Imported::VERDICT_REPLACED],
                             counts_[Imported::VERDICT_UNCHANGED], counts_[Imported::VERDICT_PASSED_OVER],
                             counts_[Imported::VERDICT_REFUSED]));
    }
    if (counts_[Imported::VERDICT_PASSED_OVER] > 0) print_remark("--replace takes those that were passed over.");
    return counts_[Imported::VERDICT_REFUSED] > 0 ? kBadInput : kDone;
  }

 private:
  bool json_;
  std::map<Imported::Verdict, int> counts_;
};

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

void dump_database(const std::string& database, int64_t after, const std::filesystem::path& dump) {
  const ProgramOutcome outcome =
      run_program({program_path("warptuned"), "db", "--db", std::filesystem::absolute(database), "dump", dump,
                   std::to_string(after)});
  if (outcome.succeeded) return;
  const std::string message = without_program_name(outcome.output);
  fail(Code::kInvalidArgument, "nothing was merged: {}", message.substr(0, message.find_first_of(";\n")));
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

ExitStatus run_merge(const Options& options) {
  std::vector<Descriptor> dumps;
  for (const std::string& database : options.words)
    dump_database(database, options.after, dumps.emplace_back(make_unnamed_file()).path());

  client::Connection connection(options.server, options.db);
  ImportReport report(options.json);
  for (size_t n = 0; n < options.words.size(); ++n) {
    std::ifstream file(dumps[n].path(), std::ios::binary);
    google::protobuf::io::IstreamInputStream stream(&file);
    bool is_at_end = false;
    for (v1::ImportResultsRequest request;
         google::protobuf::util::ParseDelimitedFromZeroCopyStream(&request, &stream, &is_at_end); request.Clear()) {
      request.set_replace(options.replace);
      const Imported response = connection.import_results(request);
      for (int i = 0; i < response.entries_size(); ++i) {
        const v1::Result& result = request.results().at(i);
        report.add(fmt::format("{}: {}", options.words[n], result.problem()), result, response.entries(i));
      }
    }
    if (!is_at_end) fail(Code::kInternal, "cannot read back the results of {}", options.words[n]);
  }
  return report.finish();
}

}  // namespace warptune::cli
