#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/cli/workloads/workload.h"
#include "core/problem/problem_list.h"
#include "warptune/error.h"

namespace warptune::workloads {

/// A problem's operation, then its KEY=VALUE words, with no quotes.
using Words = std::vector<std::string>;

/// Gathers a file's problems, and the remarks about it. Lines count from 1, and 0 is the whole file.
class Collector {
 public:
  explicit Collector(std::string file_name) : file_name_(std::move(file_name)) {}

  /// Calls `read` for one record. If that throws an Error, the record is reported as skipped, for that reason.
  template <class Read>
  void record(size_t line, const Read& read) {
    line_ = line;
    try {
      read();
    } catch (const Error& error) {
      if (is_full_) throw;
      skip(line, error.what());
    }
    line_ = 0;
  }

  /// Throws kInvalidArgument if the words are no valid problem, or are one more than a file may have. record() passes
  /// the latter on.
  void add(const Words& words);

  /// Reports a part of the file that cannot be used.
  void skip(size_t line, std::string_view reason);

  /// Reports an assumption about the record being read, or else about the file.
  void note(std::string_view text);

  /// Throws kInvalidArgument for the whole file.
  [[noreturn]] void refuse(size_t line, std::string_view reason) const;

  /// Remarks with the same text become one, which lists their lines.
  Workload finish() &&;

 private:
  struct Remark {
    std::string text;
    std::vector<size_t> lines;
  };

  void remark(size_t line, const std::string& text);
  [[nodiscard]] std::string place(size_t line) const;

  std::string file_name_;
  size_t line_ = 0;
  bool complete_ = true;
  bool is_full_ = false;
  ProblemList problems_;
  std::vector<Remark> remarks_;
  std::map<std::string, size_t> remark_positions_;
};

}  // namespace warptune::workloads
