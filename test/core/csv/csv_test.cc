#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "core/csv/reader.h"
#include "core/csv/writer.h"
#include "test/throws_error.h"

namespace warptune {
namespace {

using Cells = std::vector<std::string>;

std::string written(const nlohmann::ordered_json& value) { return csv_row({{"column", value}}); }

TEST(CsvReader, SplitsARow) {
  for (const auto& [text, separator, cells] : std::vector<std::tuple<std::string, char, Cells>>{
           {R"( a , "b, ""c""" ,,d,,)", ',', {"a", R"(b, "c")", "", "d"}},
           {"\ta\t\t \"b\tc\"\x20\td\x1A", '\t', {"", "a", "", "b\tc", "d"}},
           {"  a \t \"b c\"\t\"\"  d ", ' ', {"a", "b c", "", "d"}},
           {R"(5" disk,="4096","1,2")", ',', {R"(5" disk)", R"(="4096")", "1,2"}},
           {R"("fast" path;1)", ';', {R"("fast" path)", "1"}},
       }) {
    const Sheet sheet = read_csv(text, separator);
    ASSERT_EQ(sheet.rows.size(), 1) << text;
    EXPECT_EQ(sheet.rows[0].cells, cells) << text;
    EXPECT_EQ(sheet.rows[0].mistake, "") << text;
  }
}

TEST(CsvReader, NumbersRowsByTheirFirstLine) {
  const Sheet sheet = read_csv("a,\"b\r\n\r\n# c\",\r\n\r\n# \"d\r---,---\ne", ',');
  ASSERT_EQ(sheet.rows.size(), 2);
  EXPECT_EQ(sheet.rows[0].cells, (Cells{"a", "b\n\n# c"}));
  EXPECT_EQ(sheet.rows[0].width, 3);
  EXPECT_EQ(sheet.rows[1].line, 7);
}

TEST(CsvReader, AQuoteThatIsNotClosedSpoilsOnlyItsRow) {
  for (const std::string first : {R"(a,"b)", R"("a" b,"c,d")"}) {
    for (const std::string last : {"z", R"("z")"}) {
      const Sheet sheet = read_csv(first + "\nx,y\n" + last, ',');
      ASSERT_EQ(sheet.rows.size(), 3) << first;
      EXPECT_THAT(sheet.rows[0].mistake, testing::HasSubstr("a quote is not closed"));
      EXPECT_EQ(sheet.rows[1].cells, (Cells{"x", "y"}));
      EXPECT_EQ(sheet.rows[2].cells, Cells{"z"});
      EXPECT_EQ(sheet.rows[2].line, 3);
    }
  }
}

TEST(CsvReader, LimitsTheCells) {
  EXPECT_THAT([] { read_csv(std::string(size_t{1} << 24, ','), ','); },
              test::throws_error(Code::kInvalidArgument, "more than 16777216 cells"));
}

TEST(CsvWriter, QuotesOnlyTheCellsThatNeedIt) {
  const nlohmann::ordered_json record{{"a", "x y"}, {"b", -1.5}, {"c", nullptr}, {"d", "x;y"}, {"e", "\"x\"\n"}};
  EXPECT_EQ(csv_header(record), "a,b,c,d,e");
  EXPECT_EQ(csv_row(record), "x y,-1.5,,\"x;y\",\"\"\"x\"\"\n\"");
}

TEST(CsvWriter, GuardsTextThatASpreadsheetWouldChange) {
  for (const std::string text : {"=1+1", "+1", "-2+3", "@SUM(A1)", "  =1", "\u00A0=1", "\u3000＝1", "＠a", "−1", "'tis",
                                 "00731e52", "1234567890"})
    EXPECT_EQ(written(text), "'" + text);
  EXPECT_EQ(written("\t=1"), "\"'\t=1\"");
  for (const std::string text : {"", "  ", "a=1", "gemm m=1", "é-1", "130100"}) EXPECT_EQ(written(text), text);
}

}  // namespace
}  // namespace warptune
