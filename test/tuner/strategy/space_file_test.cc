#include "tuner/search/space_file/space_file.h"

#include <gmock/gmock.h>

#include <fstream>
#include <string>

#include "test/scratch_folder.h"
#include "test/throws_error.h"

namespace warptune::strategy {
namespace {

SpaceFile read_text(const std::string& text) {
  const test::ScratchFolder folder;
  std::ofstream(folder / "space.csv") << text;
  return read_space_file(folder / "space.csv");
}

std::map<std::string, std::optional<double>> times_by_config(const std::string& text) {
  const SpaceFile file = read_text(text);
  std::map<std::string, std::optional<double>> times;
  for (const Point& point : file.space.listed) times[file.config_of(point)] = file.time_ms.at(point);
  return times;
}

TEST(SpaceFile, HasAnAxisForEachParameter) {
  const SpaceFile file =
      read_text("tile,type,time_ms,status\n64,half,1.5,ok\n16,half,,compile_failed\n64,float,2,ok\n");
  ASSERT_EQ(file.space.axes.size(), 2);
  EXPECT_THAT(file.space.axes[0].values, testing::ElementsAre(64, 16));
  EXPECT_TRUE(file.space.axes[0].is_numeric);
  EXPECT_FALSE(file.space.axes[1].is_numeric);
  EXPECT_THAT(file.space.listed, testing::ElementsAre(Point{0, 0}, Point{1, 0}, Point{0, 1}));
  EXPECT_EQ(file.time_ms.at({0, 0}), 1.5);
  EXPECT_EQ(file.time_ms.at({1, 0}), std::nullopt);
  EXPECT_EQ(file.config_of({0, 1}), "tile=64,type=float");
}

TEST(SpaceFile, MayComeFromASpreadsheetOrADataFrame) {
  const std::map<std::string, std::optional<double>> expected{{"x=1", 1.5}, {"x=2", std::nullopt}};
  for (const char* text : {
           "x,time_ms\n1,1.5\n2,",
           "\xef\xbb\xbfx;Time_ms;Status\r\n1;1,5;OK\r\n2;;runtime_failed\r\n;;\r\n",
           "My kernel\n\nx\ttime_ms\tstatus\n1\t15e-1\tok\n# Too large:\n2\t0\tcompile_failed\n",
           "\"time_ms\", \"x\", \"status\"\n\"1.5\", \"1\", \"ok\"\n\"NaN\", \"2\", \"timeout\"\n",
           ",x,time_ms,status\n0,1.0,1.5,ok\n1,2.0,,runtime_failed\n",
       }) {
    EXPECT_EQ(times_by_config(text), expected) << text;
  }
}

TEST(SpaceFile, NamesTheLineOfAMistake) {
  for (const auto& [text, message] : std::map<std::string, std::string>{
           {"", "no header with a column time_ms"},
           {"x,time\n1,2\n", "no header with a column time_ms"},
           {"x,time_ms\n", "space.csv:1: there are no rows"},
           {"time_ms,status\n1,ok\n", "space.csv:1: no column is a parameter"},
           {"x,x,time_ms\n1,2,3\n", "space.csv:1: two columns are named x"},
           {"x,time_ms\n1,2\n\n2,3,4\n", "space.csv:4: the row has 3 cells and the header 2"},
           {"x,time_ms\n1,2\n1.0,3\n", "space.csv:3: line 2 has the same configuration"},
           {"x,time_ms\n,2\n", "space.csv:2: x has no value"},
           {"x,time_ms\n\"1,2\n", "space.csv:2: a quote is not closed"},
           {"x,time_ms\n1,fast\n", "space.csv:2: time_ms is 'fast'"},
           {"x,time_ms\n1,-2\n", "space.csv:2: time_ms is '-2'"},
           {"x,time_ms\n1,inf\n", "space.csv:2: time_ms is 'inf'"},
           {"x,time_ms\n1,\"1,234\"\n", "space.csv:2: time_ms is '1,234'"},
           {"x,time_ms,status\n1,,ok\n", "space.csv:2: time_ms is ''"},
           {"x,time_ms,status\n1,2,good\n", "space.csv:2: the status 'good'"},
       }) {
    const std::string& bad = text;
    EXPECT_THAT([&] { read_text(bad); }, test::throws_error(Code::kInvalidArgument, message)) << text;
  }
}

}  // namespace
}  // namespace warptune::strategy
