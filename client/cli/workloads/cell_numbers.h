#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace warptune::workloads {

/// Reads numbers as spreadsheets show them: 4,096 or 4.096 or 4 096 or 4096.00.
///
/// As a whole number, "16.000" is sixteen or sixteen thousand. The table's other numbers decide which, and failing that
/// it is refused.
class CellNumbers {
 public:
  /// In a file that commas separate, a comma within a number is no decimal mark.
  explicit CellNumbers(char separator) : separator_(separator) {}

  /// Learns from a cell that should hold a whole number.
  void observe(std::string_view cell);

  /// Reads a whole number from 0 to `limit`. Throws kInvalidArgument, with `what` as the subject.
  [[nodiscard]] int64_t parse(std::string_view cell, std::string_view what, int64_t limit) const;

  /// Reads a number that may have a fraction. If it has both a point and a comma, the later is the decimal mark.
  [[nodiscard]] double parse_real(std::string_view cell, std::string_view what) const;

 private:
  char separator_;
  bool comma_groups_ = false;  ///< There is a number like 4,096 or 16.0.
  bool dot_groups_ = false;    ///< There is a number like 4.096 or 16,0.
};

}  // namespace warptune::workloads
