#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/output.h"
#include "client/cli/result_table.h"
#include "client/rpc/connection.h"
#include "core/base/fail.h"
#include "core/base/output_file.h"

namespace warptune::cli {
namespace {

bool exports_json(const Options& options) {
  if (options.format == "csv" && options.json)
    fail(Code::kInvalidArgument, "--json contradicts --format csv; give one");
  if (!options.format.empty()) return options.format == "jsonl";
  return options.json || options.output.ends_with(".jsonl") || options.output.ends_with(".json");
}

}  // namespace

ExitStatus run_export(const Options& options) {
  const bool json = exports_json(options), to_file = !options.output.empty() && options.output != "-";
  if (to_file) check_output(options.output);
  // An earlier export must not be replaced by that of a database that is not there.
  (to_file && !options.shipped ? require_database : require_named_database)(options);
  const auto request = request_for<v1::ListResultsRequest>(options);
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

}  // namespace warptune::cli
