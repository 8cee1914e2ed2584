// Workloads, exported results and recorded spaces.
#include <fstream>

#include "client/cli/result_table.h"
#include "client/cli/workloads/workload.h"
#include "core/problem/problem.h"
#include "core/problem/problem_file.h"
#include "test/fuzz/targets.h"
#include "test/scratch_folder.h"
#include "tuner/search/space_file/space_file.h"

namespace warptune::fuzz {
namespace {

void check_workload(std::string_view bytes, const workloads::ReadOptions& options) {
  pass_over_large_sweeps(bytes);
  const workloads::Workload workload = workloads::read_workload(bytes, "file", options);
  promise("it says what it skipped", [&] { return workload.complete || !workload.remarks.empty(); });
  for (const v1::Problem& problem : workload.problems) {
    promise("its line reads back: " + problem.text(),
            [&] { return parse_problem(labelled_line(problem, /*with_name=*/true)).text() == problem.text(); });
  }
  pass_over_if(workload.problems.empty());
}

/// The content chooses the reader, so each has this function and a corpus of its own.
void fuzz_workload(std::string_view bytes) { check_workload(bytes, {}); }

void fuzz_model_config(std::string_view bytes) { check_workload(bytes, {.tokens = "1,512", .tp = 2}); }

void fuzz_result_table(std::string_view bytes) {
  bool has_result = false;
  for (const cli::ResultRow& row : cli::read_result_rows(bytes)) {
    if (!row.mistake.empty()) continue;
    has_result = true;
    promise("it writes one line of JSON",
            [&] { return cli::read_result_rows(cli::result_as_json(row.result)).size() == 1; });
    cli::result_as_csv(row.result);
  }
  pass_over_if(!has_result);
}

void fuzz_space_file(std::string_view bytes) {
  static const test::ScratchFolder kFolder;
  std::ofstream(kFolder / "space.csv", std::ios::binary) << bytes;
  const strategy::SpaceFile file = strategy::read_space_file(kFolder / "space.csv");
  for (const strategy::Point& point : file.space.listed)
    promise("each point has a time or failed",
            [&] { return file.time_ms.at(point).value_or(1) > 0 && !file.config_of(point).empty(); });
}

}  // namespace

Targets table_targets() {
  return {{"cublaslt_log", fuzz_workload},     {"cutlass_csv", fuzz_workload}, {"miopen_commands", fuzz_workload},
          {"size_table", fuzz_workload},       {"tunableop", fuzz_workload},   {"model_config", fuzz_model_config},
          {"result_table", fuzz_result_table}, {"space_file", fuzz_space_file}};
}

}  // namespace warptune::fuzz
