#pragma once

#include <string>
#include <vector>

#include "client/cli/output.h"
#include "warptune/v1/results.pb.h"

namespace warptune::cli {

/// Lists candidates. A configuration has too many keys for one cell, so each family gets a table with a column for each
/// key that varies, under a line with those that do not.
class ConfigTable {
 public:
  /// `columns` come before the configuration's.
  explicit ConfigTable(std::vector<TextTable::Column> columns);

  /// The remark comes last.
  void add(const v1::Candidate& candidate, std::vector<std::string> cells, std::string remark = "");

  /// Families are in order of first appearance.
  [[nodiscard]] std::string text() const;
  void print() const;

 private:
  struct Row {
    std::vector<std::string> cells;
    std::string config;
    std::string remark;
  };
  struct FamilyRows {
    std::string name;
    std::vector<Row> rows;
  };

  [[nodiscard]] std::string text_of(const FamilyRows& family) const;

  std::vector<TextTable::Column> columns_;
  std::vector<FamilyRows> families_;
};

}  // namespace warptune::cli
