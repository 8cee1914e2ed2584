// There is one reader for each format. Each returns false, and leaves the collector alone, if the text is not in its
// format.
#pragma once

#include <string_view>

#include "client/cli/workloads/collector.h"
#include "client/cli/workloads/workload.h"
#include "core/csv/reader.h"

namespace warptune::workloads {

bool read_model_config(std::string_view text, const ReadOptions& options, Collector& out);
bool read_cublaslt_log(std::string_view text, Collector& out);
bool read_miopen_commands(std::string_view text, Collector& out);
bool read_tunableop(const Sheet& sheet, Collector& out);
bool read_cutlass_csv(const Sheet& sheet, Collector& out);
bool read_size_table(const Sheet& sheet, const ReadOptions& options, Collector& out);

}  // namespace warptune::workloads
