// export, import and db merge.
#include <fmt/core.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>

#include <fstream>
#include <map>

#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/cli/result_table.h"
#include "client/rpc/connection.h"
#include "client/rpc/json.h"
#include "core/base/fail.h"
#include "core/base/files.h"
#include "core/base/output_file.h"
#include "core/base/paths.h"
#include "core/base/process.h"

namespace warptune::cli {
namespace {

using Imported = v1::ImportResultsResponse;

bool exports_json(const Options& options) {
  if (options.format == "csv" && options.json)
    fail(Code::kInvalidArgument, "--json contradicts --format csv; give one");
  if (!options.format.empty()) return options.format == "jsonl";
  return options.json || options.output.ends_with(".jsonl") || options.output.ends_with(".json");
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

/// Reports what the server made of each result.
class Verdicts {
 public:
  explicit Verdicts(bool json) : json_(json) {}

  void add(const std::string& place, const v1::Result& result, const Imported::Entry& entry) {
    ++counts_[entry.verdict()];
    if (json_) print_line(client::to_json(entry, {{"problem", result.problem()}, {"device", result.device()}}));
    if (!entry.reason().empty()) print_remark(fmt::format("{}: {}", place, entry.reason()));
  }

  ExitStatus sum_up() {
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

void dump_database(const std::string& database, int64_t after, const std::filesystem::path& dump) {
  const ProgramOutcome outcome =
      run_program({program_path("warptuned"), "db", "--db", std::filesystem::absolute(database), "dump", dump,
                   std::to_string(after)});
  if (outcome.succeeded) return;
  constexpr std::string_view kSpeaker = "warptuned: ";
  const std::string& said = outcome.output;
  const size_t start = said.starts_with(kSpeaker) ? kSpeaker.size() : 0;
  fail(Code::kInvalidArgument, "nothing was merged: {}", said.substr(start, said.find_first_of(";\n") - start));
}

}  // namespace

ExitStatus run_export(const Options& options) {
  const bool json = exports_json(options), to_file = !options.output.empty() && options.output != "-";
  if (to_file) check_output(options.output);
  // An earlier export must not be replaced by that of a database that is not there.
  (to_file && !options.shipped ? require_database : require_named_database)(options);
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
  if (to_file) {
    write_output(options.output, text);
  } else {
    print_text(text);
  }
  if (custom > 0)
    print_remark(fmt::format("Left out {} of custom kernels, which need their code.", counted(custom, "result")));
  if (written == 0) print_remark("No results. Make some with `warptune tune PROBLEM`, or add --shipped.");
  return kDone;
}

ExitStatus run_import(const Options& options) {
  if (!options.device.empty() || !options.replay.empty())
    fail(Code::kInvalidArgument, "each row names its own device; leave --device and --replay out");
  const std::string name = options.file == "-" ? "stdin" : options.file;
  const std::string bytes = read_user_file(options.file);
  std::vector<ResultRow> rows;
  try {
    rows = read_result_rows(bytes);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", name, error.what());
  }
  if (rows.empty()) print_remark(name + " holds no result.");

  const std::vector<Imported::Entry> entries = send_rows(rows, options);
  Verdicts verdicts(options.json);
  for (size_t n = 0; n < rows.size(); ++n)
    verdicts.add(fmt::format("{}:{}", name, rows[n].line), rows[n].result, entries[n]);
  return verdicts.sum_up();
}

ExitStatus run_merge(const Options& options) {
  std::vector<Descriptor> dumps;
  for (const std::string& database : options.words)
    dump_database(database, options.after, dumps.emplace_back(make_unnamed_file()).path());

  client::Connection connection(options.server, options.db);
  Verdicts verdicts(options.json);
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
        verdicts.add(fmt::format("{}: {}", options.words[n], result.problem()), result, response.entries(i));
      }
    }
    if (!is_at_end) fail(Code::kInternal, "cannot read back the results of {}", options.words[n]);
  }
  return verdicts.sum_up();
}

}  // namespace warptune::cli
