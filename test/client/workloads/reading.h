// What the tests of the readers share.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "client/cli/workloads/workload.h"
#include "core/problem/problem.h"
#include "core/problem/problem_file.h"
#include "test/throws_error.h"

namespace warptune::workloads {

using Lines = std::vector<std::string>;

/// Each problem's canonical line and count.
inline Lines lines_of(const std::string& bytes, const ReadOptions& options = {}) {
  Lines lines;
  for (const v1::Problem& problem : read_workload(bytes, "f", options).problems) {
    lines.push_back(labelled_line(problem, false));
  }
  return lines;
}

/// The same for lines in any spelling.
inline Lines canonical(Lines lines) {
  for (std::string& line : lines) line = labelled_line(parse_problem(line), false);
  return lines;
}

inline std::string remarks_of(const std::string& bytes, const ReadOptions& options = {}) {
  std::string text;
  for (const std::string& remark : read_workload(bytes, "f", options).remarks) text += remark + "\n";
  return text;
}

inline void expect_skipped(const std::string& bytes, int line, const std::string& reason,
                           const ReadOptions& options = {}) {
  SCOPED_TRACE(bytes);
  const Workload workload = read_workload(bytes, "f", options);
  EXPECT_FALSE(workload.complete);
  EXPECT_THAT(workload.remarks,
              testing::Contains(testing::AllOf(testing::StartsWith("f:" + std::to_string(line) + ": skipped: "),
                                               testing::HasSubstr(reason))));
}

inline void expect_refused(const std::string& bytes, const std::string& reason, const ReadOptions& options = {}) {
  EXPECT_THAT([&] { read_workload(bytes, "f", options); }, test::throws_error(Code::kInvalidArgument, reason)) << bytes;
}

inline std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

}  // namespace warptune::workloads
