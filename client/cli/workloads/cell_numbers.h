#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace warptune::workloads {

/// Reads whole numbers as spreadsheets show them: 4,096 or 4.096 or 4 096 or 4096.00.
///
/// "16.000" is sixteen or sixteen thousand. The table's other numbers decide which, and failing that it is refused.
class CellNumbers {
 public:
  /// In a file that commas separate, a comma within a number is no decimal mark.
  explicit CellNumbers(char separator) : comma_separates_(separator == ',') {}

  /// Learns from a cell that should hold a whole number.
  void observe(std::string_view cell);

  /// From 0 to `limit`. Throws kInvalidArgument, with `what` as the subject.
  [[nodiscard]] int64_t parse(std::string_view cell, std::string_view what, int64_t limit) const;

 private:
  bool comma_separates_;
  bool comma_groups_ = false;  ///< There is a number like 4,096 or 16.0.
  bool dot_groups_ = false;    ///< There is a number like 4.096 or 16,0.
};

}  // namespace warptune::workloads
