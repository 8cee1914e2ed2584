#pragma once

#include <string>
#include <vector>

#include "client/cli/output.h"
#include "warptune/v1/results.pb.h"

namespace warptune::cli {

struct ConfigRow {
  const v1::Candidate* candidate;
  std::vector<std::string> cells;  ///< These come before the configuration.
  std::string remark = "";         ///< This comes after it.
};

/// Lists candidates. A configuration has too many keys for one cell, so each family gets a table with a column for each
/// key that varies, under a line with those that do not. Families are in order of first appearance.
std::string config_tables(const std::vector<TextTable::Column>& columns, const std::vector<ConfigRow>& rows);

}  // namespace warptune::cli
