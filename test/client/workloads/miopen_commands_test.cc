#include "test/client/workloads/reading.h"

namespace warptune::workloads {
namespace {

const std::string kDriverLine = "./bin/MIOpenDriver convfp16 -n 2 -c 4 -k 8 -H 10 -W 12 -y 3 -x 5";
const std::string kDriverProblem = "conv n=2 c=4 k=8 size=10x12 filter=3x5 dtype=f16 layout=nchw";

TEST(MiopenCommands, ThePassComesFromTheMaskOrElseThePrefix) {
  EXPECT_EQ(lines_of(kDriverLine + " -F 5.\nmiopenConvolutionBackwardData: " + kDriverLine + "\n" + kDriverLine +
                     " \\\n  -w 1 --forw 4 > log\n"),
            canonical({kDriverProblem + " count=1", kDriverProblem + " pass=wgrad count=2",
                       kDriverProblem + " pass=dgrad count=1"}));
  EXPECT_EQ(lines_of(kDriverLine).size(), 3U);
}

TEST(MiopenCommands, Geometry) {
  EXPECT_EQ(lines_of(kDriverLine + " -F 1 -p 1 -q 2 -u 2 -v 1 -l 1 -j 2 -g 2 -b 1 --conv_stride_d 0"),
            canonical({kDriverProblem + " pad=1x2 stride=2x1 dilation=1x2 groups=2 epilogue=acc+bias[k] count=1"}));
  EXPECT_EQ(lines_of(kDriverLine + " -F 1 -z same"), canonical({kDriverProblem + " pad=1x2 count=1"}));
  EXPECT_EQ(lines_of(kDriverLine + " -F 1 -_ 3 -! 6 -@ 2 -# 2 -I NDHWC -f NDHWC -O NDHWC"),
            canonical({"conv n=2 c=4 k=8 size=6x10x12 filter=2x3x5 stride=2x1x1 dtype=f16 count=1"}));
  EXPECT_EQ(lines_of(kDriverLine + " -F 1 --in_layout NHWC"),
            canonical({kDriverProblem + " x.strides=480x48x4x1 count=1"}));
}

TEST(MiopenCommands, ATransposedConvolutionIsTheGradientOfAnother) {
  EXPECT_EQ(
      lines_of(kDriverLine + " -F 1 -m trans -u 2 -v 2 -p 1 -Y 1"),
      canonical({"conv pass=dgrad n=2 c=8 k=4 size=20x27 filter=3x5 stride=2 pad=1x0 dtype=f16 layout=nchw count=1"}));
}

TEST(MiopenCommands, ReportsWhatItCannotUseOrAssumes) {
  expect_skipped("\n" + replaced(kDriverLine, "convfp16", "pool"), 2, "pool");
  expect_skipped(kDriverLine + " -p", 1, "cut short");
  expect_skipped(kDriverLine + " -p $PAD", 1, "--pad_h is '$PAD'");
  expect_skipped(kDriverLine + " -I CHWN", 1, "CHWN");
  EXPECT_THAT(remarks_of(replaced(kDriverLine, "-n 2", "")), testing::HasSubstr("the driver's 100"));
  EXPECT_THAT(remarks_of(kDriverLine + " -Z 1"), testing::HasSubstr("-Z is not read"));
  EXPECT_THAT(remarks_of(kDriverLine + "\n-n 2 -c 4"), testing::HasSubstr("f:2: note: this is no MIOpenDriver"));
}

}  // namespace
}  // namespace warptune::workloads
