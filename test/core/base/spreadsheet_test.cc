#include "core/base/spreadsheet.h"

#include <gtest/gtest.h>

namespace warptune {
namespace {

TEST(Spreadsheet, ASignAtTheStartMayBeginAFormula) {
  for (const char* text : {"=1+1", "+1", "-2+3", "@SUM(A1)", "  =1", "\t=1", "\u00A0=1", "\u3000＝1", "＠a", "−1"})
    EXPECT_TRUE(may_be_formula(text)) << text;
  for (const char* text : {"", "  ", "a=1", "gemm m=1", "é-1"}) EXPECT_FALSE(may_be_formula(text)) << text;
}

}  // namespace
}  // namespace warptune
