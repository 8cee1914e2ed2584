#pragma once

#include <fmt/core.h>

#include <map>

#include "client/cli/output.h"
#include "client/rpc/json.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::cli {

using Imported = v1::ImportResultsResponse;

/// Prints what the server did with each result that `import` or `db merge` sent.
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

}  // namespace warptune::cli
