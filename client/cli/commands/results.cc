#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/cli/selection.h"
#include "client/cli/t4.h"
#include "client/rpc/json.h"
#include "core/base/fail.h"

namespace warptune::cli {
namespace {

void list_trials(client::Connection& connection, const v1::Result& result, bool json) {
  if (result.shipped()) {
    print_remark(fmt::format("The result on {} came with warptune, without its trials.", result.device()));
    return;
  }
  v1::ListTrialsRequest request;
  request.set_result_id(result.id());
  const v1::ListTrialsResponse listing = connection.list_all(request);
  if (json) {
    for (const v1::Trial& trial : listing.trials()) {
      print_line(client::to_json(trial, {{"problem", result.problem()}, {"device", result.device()}}));
    }
    return;
  }
  print_text(fmt::format("{} of {}\nOn {}\n\n", counted(listing.trials_size(), "trial"), result.problem(),
                         device_label(result.device())));
  print_trials(listing.trials());
}

}  // namespace

ExitStatus run_results(const Options& options) {
  auto request = request_for<v1::ListResultsRequest>(options);
  if (!options.words.empty()) *request.mutable_problem() = read_one_problem(options);
  const Selection selection(options);
  require_named_database(options);
  client::Connection connection(options.server, options.db);
  v1::ListResultsResponse listing = connection.list_all(request);
  const int unfiltered = listing.results_size();
  selection.narrow(*listing.mutable_results());

  if (!options.t4.empty()) {
    if (listing.results_size() != 1)
      fail(Code::kInvalidArgument, "a T4 file holds one search, and this problem has {}; tune it, or give --device",
           listing.results_size());
    write_t4(connection, listing.results(0), options.t4);
  } else if (options.list_trials) {
    for (const v1::Result& result : listing.results()) list_trials(connection, result, options.json);
  } else if (options.json) {
    for (const v1::Result& result : listing.results()) print_line(client::to_json(result));
  } else {
    print_results(listing.results());
  }
  if (listing.results().empty() && !options.json) {
    print_remark(unfiltered > 0 ? fmt::format("The filters leave none of {}.", counted(unfiltered, "result"))
                                : "No results. Make some with `warptune tune PROBLEM`.");
  }
  return kDone;
}

}  // namespace warptune::cli
