// Runs each fuzz target on its seeds and on the same mutations of them every time, with no need of libFuzzer.
#include <gtest/gtest.h>

#include <array>
#include <filesystem>
#include <random>
#include <set>
#include <vector>

#include "core/base/files.h"
#include "test/fuzz/targets.h"

namespace warptune::fuzz {
namespace {

constexpr const char* kCorpus = "test/fuzz/corpus";

std::set<std::string> names_in(const std::filesystem::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

std::string mutated(std::string bytes, const std::string& other, std::mt19937& random) {
  constexpr auto kPieces = std::to_array<std::string_view>({"0",
                                                            "1",
                                                            "-1",
                                                            "2147483647",
                                                            "2147483648",
                                                            "9223372036854775807",
                                                            "-9223372036854775808",
                                                            "1e308",
                                                            "nan",
                                                            "\"",
                                                            "'",
                                                            "\\",
                                                            ",",
                                                            "..",
                                                            "=",
                                                            " ",
                                                            "\n",
                                                            "(",
                                                            ")",
                                                            "[",
                                                            "]",
                                                            "{",
                                                            "}",
                                                            "\xFF",
                                                            "\xE2\x80"});
  const auto below = [&](size_t end) { return random() % end; };
  do {
    const size_t at = below(bytes.size() + 1), length = below(2) == 0 ? below(2) : below(16);
    const std::array<std::string, 4> choices{"", std::string(1, static_cast<char>(random())),
                                             std::string(kPieces[below(kPieces.size())]),
                                             other.substr(below(other.size() + 1), 32).substr(0, below(32))};
    bytes.replace(at, length, choices[below(choices.size())]);
  } while (below(2) == 0);
  return below(16) == 0 ? bytes.substr(0, below(bytes.size() + 1)) : bytes;
}

TEST(Corpus, HasAFolderForEachTarget) {
  std::set<std::string> names;
  for (const auto& entry : all_targets()) names.insert(entry.first);
  EXPECT_EQ(names_in(kCorpus), names);
}

class Parser : public testing::TestWithParam<std::string> {};

TEST_P(Parser, AcceptsItsSeedsAndSurvivesTheirMutations) {
  constexpr int kMutations = 2000;
  const Target target = all_targets().at(GetParam());
  const std::filesystem::path folder = std::filesystem::path(kCorpus) / GetParam();
  std::vector<std::string> seeds;
  for (const std::string& name : names_in(folder)) {
    const std::string& seed = seeds.emplace_back(read_file(folder / name).value());
    if (name.starts_with("refused")) {
      EXPECT_FALSE(accepts(target, seed)) << name;
    } else {
      EXPECT_NO_THROW(target(seed)) << name;
    }
  }
  std::mt19937 random;
  for (int n = 0; n < kMutations; ++n) {
    const std::string& other = seeds[random() % seeds.size()];
    const std::string bytes = mutated(seeds[n % seeds.size()], other, random);
    ASSERT_NO_THROW(accepts(target, bytes)) << testing::PrintToString(bytes);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Parser, testing::ValuesIn(names_in(kCorpus)),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace warptune::fuzz
