#include "core/problem/problem_file.h"

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "test/core/expr/testing.h"

namespace warptune {
namespace {

std::vector<std::string> labelled_lines(std::string_view bytes) {
  std::vector<std::string> lines;
  for (const v1::Problem& problem : parse_problem_file(bytes, "shapes.txt")) {
    lines.push_back(problem.name() + ": " + problem.text());
  }
  return lines;
}

std::string utf16_bytes(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

TEST(ProblemFile, ReadsWhatEditorsSave) {
  for (const std::string& bytes : std::vector<std::string>{
           "# It's a comment\n\ngemm name=é#1 m=1 n=2 k=3 dtype=f16 epilogue='acc - c' # and \"another\n",
           "\xEF\xBB\xBFgemm\tname=é#1\tm=1 n=2 k=3 dtype=f16 epilogue=acc-c\r\n \r\n",
           "#\r  gemm name=é#1 m=1\u00A0n=2 k=3 dtype=f16 epilogue=“acc – c”",
           utf16_bytes(u"gemm name=é#1 m=1 n=2 k=3 dtype=f16 epilogue=acc-c", false),
           utf16_bytes(u"\uFEFFgemm name=é#1 m=1 n=2 k=3 dtype=f16 epilogue=‘acc - c’\r\n", false),
           utf16_bytes(u"\uFEFFgemm name=é#1 m=1 n=2 k=3 dtype=f16 epilogue=acc-c", true),
       }) {
    EXPECT_THAT(labelled_lines(bytes), testing::ElementsAre("é#1: gemm m=1 n=2 k=3 dtype=f16 epilogue=\"acc - c\""));
  }
  EXPECT_THAT(labelled_lines(utf16_bytes(u"\uFEFFgemm name=🚀 m=1 n=2 k=3 dtype=f16", false)),
              testing::ElementsAre(testing::StartsWith("🚀: ")));
}

TEST(ProblemFile, ErrorsCarryTheFileAndLine) {
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const std::string bytes = "# sizes" + end + end + "gemm m=1 n=2 k=3 dtype=f16" + end + "gemm m=-1" + end;
    EXPECT_THAT(refusal_of([&] { labelled_lines(bytes); }), testing::StartsWith("shapes.txt:4: m is negative"));
  }
  EXPECT_THAT(refusal_of([] { labelled_lines("gemm name=\xE9 m=1 n=2 k=3 dtype=f16"); }),
              testing::HasSubstr("save it as UTF-8"));
}

TEST(ProblemFile, TheSuitesAreWrittenInCanonicalLines) {
  for (const std::string suite : {"gemm_core", "gemm_wide", "gemm_fused"}) {
    std::ostringstream bytes;
    bytes << std::ifstream("bench/suites/" + suite + ".txt").rdbuf();
    const std::vector<v1::Problem> problems = parse_problem_file(bytes.str(), suite);
    EXPECT_FALSE(problems.empty());
    for (const v1::Problem& problem : problems) {
      std::string line = problem.text() + "\n";
      line.insert(line.find(' '), " name=" + problem.name());
      EXPECT_THAT(bytes.str(), testing::HasSubstr(line));
    }
  }
}

}  // namespace
}  // namespace warptune
