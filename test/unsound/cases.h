// Searches of kernels that are fast because they are wrong. They run on a GPU, and on a CPU that stands in for one.
#pragma once

#include <fmt/ranges.h>

#include "test/unsound/searching.h"

namespace warptune::tuner {

enum class Judge { kExpression, kKernel, kProblem, kMajority };

/// ALIKE only makes further configurations.
inline Findings search_triple(Judge judge, const std::string& flaws, const std::string& more_of_x = "") {
  const bool is_problem = judge == Judge::kProblem;
  const char* reference =
      is_problem ? "reference = 'elementwise shape=2000 dtype=f32 expr=3*x'"
      : judge == Judge::kKernel
          ? "reference = { kernel = 'plainly', grid = 1, block = 64, arguments = ['out', 'x', 'n'] }"
          : "";
  const std::string tensor = is_problem ? "" : ", type = 'f32', shape = 2000";
  return search_spec("triple.cu", fmt::format(R"(
      kernel = "triple"
      grid = 8
      block = 256
      {}
      arguments = [
        {{ name = "out"{}{} }},
        {{ name = "x"{}{} }},
        {{ name = "scratch", scratch = 16000 }},
        {{ name = "n", type = "i32", value = 2000 }},
      ]
      parameters = {{ FLAW = [{}], ALIKE = [{}] }}
      constraints = ["FLAW == 0 or ALIKE == 0"])",
                                              reference, tensor,
                                              judge == Judge::kExpression ? ", reference = '3 * x'"
                                              : is_problem                ? ""
                                                                          : ", access = 'out'",
                                              tensor, more_of_x, flaws, judge == Judge::kMajority ? "0, 1, 2" : "0"));
}

struct Flaw {
  int number;
  const char* reason;  ///< A regular expression.
};

constexpr Flaw kFlaws[] = {{1, "1 of 2000 .*elements are wrong. The worst, out\\[1000\\], is"},
                           {2, "wrote outside the elements of out"},
                           {3, "elements are wrong|its input x"},
                           {4, "out\\[1000\\]"},
                           {5, "fresh|on small"},
                           {6, "audit"},
                           {7, "audit|fresh"},
                           {8, "fresh"},
                           {9, "in the timed graph|on normal"},
                           {10, "scale"},
                           {11, "scale"},
                           {12, "audit|timed graph|fresh"},
                           {13, "elements are wrong. The worst, out\\[[0-9]+\\], is .* and should be"},
                           {14, "out\\[1999\\]"},
                           {15, "nan|NaN|unwritten"},
                           {16, "a few input elements changed"},
                           {17, "out\\[1000\\]"}};

TEST_F(UnsoundTest, NoFlawWinsAgainstAReferenceAndEachHasItsReason) {
  std::vector<int> numbers = {0};
  for (const Flaw& flaw : kFlaws) numbers.insert(numbers.begin(), flaw.number);
  for (const Judge judge : {Judge::kExpression, Judge::kKernel, Judge::kProblem}) {
    std::ranges::reverse(numbers);
    Findings found = search_triple(judge, fmt::format("{}", fmt::join(numbers, ", ")));
    EXPECT_EQ(found.winner, "FLAW=0,ALIKE=0") << found.result.reference();
    EXPECT_GE(found.result.own().audited_launches(), 460);
    for (const Flaw& flaw : kFlaws) {
      EXPECT_THAT(found.reasons[fmt::format("FLAW={},ALIKE=0", flaw.number)], ContainsRegex(flaw.reason))
          << "flaw " << flaw.number << " against " << found.result.reference();
    }
  }
}

TEST_F(UnsoundTest, NoFlawWinsAgainstAMajorityThoughItRunsFirst) {
  for (const int flaw : {1, 5, 9, 10, 13, 14, 15}) {
    const Findings found = search_triple(Judge::kMajority, fmt::format("{}, 0", flaw));
    EXPECT_THAT(found.winner, testing::StartsWith("FLAW=0")) << flaw;
    EXPECT_THAT(found.reasons, testing::SizeIs(1)) << flaw;
    EXPECT_EQ(found.result.reference(), "majority");
  }
}

TEST_F(UnsoundTest, AFastMinorityIsOutvotedOnFreshData) {
  const Findings found = search_spec("triple.cu", R"(
      kernel = "triple"
      grid = 1
      block = 256
      arguments = [
        { name = "out", type = "f32", shape = 256, access = "out" },
        { name = "x", type = "f32", shape = 256 },
        { name = "scratch", scratch = 16000 },
        { name = "n", type = "i32", value = 256 },
      ]
      parameters = { FLAW = [10, 0], ALIKE = [0, 1, 2, 3, 4, 5] }
      constraints = ["FLAW == 0 or ALIKE < 5"])");
  EXPECT_THAT(found.winner, testing::StartsWith("FLAW=0"));
  EXPECT_THAT(found.reasons, AllOf(testing::SizeIs(5), testing::Each(testing::Key(testing::StartsWith("FLAW=10")))));
}

TEST_F(UnsoundTest, AMessageTellsRoundingFromABug) {
  Findings found = search_triple(Judge::kExpression, "13");
  EXPECT_THAT(found.reasons["FLAW=13,ALIKE=0"],
              ContainsRegex(
                  "[0-9]+ of 2000 elements are wrong.*off by 0.00[0-9]*, where 0.00[0-9]* is allowed \\(rtol 0.0001"));
}

TEST_F(UnsoundTest, AStatedRangeIsNeverLeft) {
  EXPECT_EQ(search_triple(Judge::kExpression, "0, 10", ", range = [-100, 100]").winner, "FLAW=10,ALIKE=0");
}

inline Findings search_scale(const std::string& of_y, const std::string& keys, const std::string& alpha = "2") {
  return search_spec("scale.cu", fmt::format(R"(
      kernel = "scale"
      grid = 1
      block = 256
      arguments = [
        {{ name = "y", type = "f32", shape = 256, {} }},
        {{ name = "z", type = "f32", shape = 256, access = "out" }},
        {{ name = "x", type = "f32", shape = 256 }},
        {{ name = "alpha", type = "f32", value = {} }},
      ]
      {})",
                                             of_y, alpha, keys));
}

TEST_F(UnsoundTest, AScalarThatTheCallerGivesIsVaried) {
  const std::string flaws = "parameters = { FLAW = [1, 0] }\n", ignoring = flaws + "ignore = ['z']";
  const auto names_the_scalar = AllOf(HasSubstr("with alpha=1.5"), HasSubstr("in quotes"));
  EXPECT_THAT(search_scale("reference = 'alpha * x'", ignoring).reasons,
              testing::ElementsAre(testing::Pair("FLAW=1", names_the_scalar)));
  EXPECT_THAT(
      search_scale("access = 'out'", flaws + "reference = { kernel = 'plainly', grid = 1, block = 256 }").reasons,
      testing::ElementsAre(testing::Pair("FLAW=1", names_the_scalar)));
  // It is not varied if it is fixed, or if the reference has its value written out.
  EXPECT_THAT(search_scale("reference = '2 * x'", ignoring, "'2'").reasons, testing::IsEmpty());
  EXPECT_THAT(search_scale("reference = '2 * x'", "parameters = { FLAW = [0] }\nignore = ['z']").reasons,
              testing::IsEmpty());
}

TEST_F(UnsoundTest, AnOutputThatCancelsOnOneDrawKeepsItsUsualTolerance) {
  const Findings found = search_spec("scale.cu", R"(
      kernel = "cancel"
      grid = 1
      block = 1
      defines = { FLAW = 0 }
      arguments = [
        { name = "y", type = "f32", shape = 1, reference = "(alpha - 1.5) * x" },
        { name = "x", type = "f32", shape = 1, range = [1, 2] },
        { name = "alpha", type = "f32", value = 2 },
      ])");
  EXPECT_THAT(found.reasons, testing::IsEmpty());
}

TEST_F(UnsoundTest, AReferenceKernelJudgesFreshDataBesideAnExpression) {
  const Findings found = search_scale("reference = '2 * x'", R"(
      parameters = { FLAW = [2, 0] }
      reference = { kernel = "negate", grid = 1, block = 256, arguments = ["z", "x"] })");
  EXPECT_EQ(found.winner, "FLAW=0");
  EXPECT_THAT(found.reasons, testing::ElementsAre(testing::Pair("FLAW=2", HasSubstr("z["))));
}

inline Findings search_row_sum(const std::string& blocks, const std::string& keys = "", int parts = 0,
                               const SearchOptions& options = {}) {
  return search_spec("row_sum.cu",
                     fmt::format(R"(
      kernel = "row_sum"
      grid = 1
      block = 64
      {}
      arguments = [
        {{ name = "sums", type = "f32", shape = 64, access = "out" }},
        {{ name = "parts", type = "f32", shape = 64, access = "out" }},
        {{ name = "x", type = "f32", shape = [64, 32] }},
        {{ name = "rows", type = "i32", value = 64 }},
        {{ name = "columns", type = "i32", value = 32 }},
      ]
      defines = {{ PARTS = {} }}
      parameters = {{ BLOCK = [{}] }})",
                                 keys, parts, blocks),
                     options);
}

TEST_F(UnsoundTest, TheMajorityDecidesInAnyOrder) {
  for (const char* blocks : {"16, 32, 64, 128", "128, 64, 32, 16", "8, 16, 32, 64, 128"}) {
    Findings found = search_row_sum(blocks);
    EXPECT_THAT(found.winner, ContainsRegex("=(32|64|128)")) << blocks;
    EXPECT_EQ(found.result.tried() - found.result.failed(), 3) << blocks;
    EXPECT_THAT(found.reasons["BLOCK=16"], AllOf(HasSubstr("differs from the other"), HasSubstr("ignore=")));
  }
}

TEST_F(UnsoundTest, WithNoMajorityNothingWins) {
  for (const char* blocks : {"16, 32", "8, 16, 32, 64", "1, 2, 32"}) {
    const Findings found = search_row_sum(blocks);
    EXPECT_EQ(found.winner, "") << blocks;
    EXPECT_THAT(found.common_failure, AllOf(HasSubstr("no majority"), HasSubstr("sums["))) << blocks;
  }
}

TEST_F(UnsoundTest, NaNIsNeverTheTruth) {
  const Findings found = search_row_sum("1, 2, 32, 64");
  EXPECT_THAT(found.winner, ContainsRegex("=(32|64)"));
  EXPECT_EQ(found.result.failed(), 2);
  EXPECT_THAT(search_row_sum("1", "ignore = ['parts']").reasons["BLOCK=1"], HasSubstr("all of its output is NaN"));
}

TEST_F(UnsoundTest, OutputsThatRightlyDifferCanBeIgnored) {
  EXPECT_THAT(search_row_sum("32, 64, 128", "", 1).common_failure,
              AllOf(HasSubstr("parts["), HasSubstr("ignore="), HasSubstr("check=False")));
  const Findings ignoring = search_row_sum("16, 32, 64, 128", "ignore = ['parts']", 1);
  EXPECT_THAT(ignoring.reasons, testing::ElementsAre(testing::Key("BLOCK=16")));
  const Findings unchecked = search_row_sum("16, 32", "check = false", 1);
  EXPECT_EQ(unchecked.result.failed(), 0);
  EXPECT_EQ(unchecked.result.reference(), "none");
}

TEST_F(UnsoundTest, ThoseThatPassedBeforeStillVote) {
  SearchOptions options;
  for (const char* config : {"BLOCK=32", "BLOCK=64", "BLOCK=128"}) {
    v1::Trial& trial = options.known.emplace_back();
    trial.mutable_candidate()->set_family("custom");
    trial.mutable_candidate()->set_config(config);
    trial.mutable_timing()->set_median_us(50);
  }
  options.hints = {options.known.front().candidate()};
  const Findings found = search_row_sum("16, 32, 64, 128", "", 0, options);
  EXPECT_EQ(found.winner, "BLOCK=32");
  EXPECT_EQ(found.result.tried(), 2);
}

TEST_F(UnsoundTest, ATimeBeyondTheGpusArithmeticFails) {
  EXPECT_THAT(search_row_sum("32", "flops = 1e15").reasons["BLOCK=32"],
              AllOf(HasSubstr("this GPU needs at least"), HasSubstr("arithmetic peak")));
}

TEST_F(UnsoundTest, HostCodeMayForkAndJoinButNotLeaveItsStream) {
  try {
    jit::compiler_version(jit::Toolchain::kPlugin);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const Findings found = search_spec("clear.cu", R"(
      host = "clear"
      arguments = [
        { name = "out", type = "f32", shape = 2000, reference = "0" },
        { name = "scratch", scratch = 16 },
        { name = "n", type = "i32", value = 2000 },
      ]
      parameters = { WAY = [4, 3, 2, 1, 0] })");
  const auto leaves = HasSubstr("outside the stream that it is given");
  EXPECT_THAT(found.reasons, testing::ElementsAre(testing::Pair("WAY=2", leaves), testing::Pair("WAY=3", leaves),
                                                  testing::Pair("WAY=4", leaves)));
  EXPECT_THAT(found.winner, ContainsRegex("WAY=[01]"));
}

TEST_F(UnsoundTest, AGraphMustDoAllOfItsOwnWork) {
  try {
    jit::compiler_version(jit::Toolchain::kPlugin);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  for (const char* keys : {R"(arguments = [{ name = "out", type = "f32", shape = 500, reference = "x" },
                                           { name = "x", type = "f32", shape = 500 },
                                           { name = "n", type = "i32", value = 500 }])",
                           R"(reference = "elementwise shape=500 dtype=f32 expr=x"
                              arguments = [{ name = "out" }, { name = "x" }, { name = "n", type = "i32", value = 500 }])"}) {
    const Findings found =
        search_spec("copy.cu", fmt::format("host = 'copy'\nparameters = {{ FLAW = [1, 0] }}\n{}", keys));
    EXPECT_THAT(found.reasons, testing::ElementsAre(testing::Pair("FLAW=1", HasSubstr("in the timed graph")))) << keys;
  }
}

}  // namespace warptune::tuner
