#include <gmock/gmock.h>

#include "core/problem/layout.h"
#include "core/problem/problem.h"
#include "warptune/error.h"

namespace warptune {
namespace {

using testing::ElementsAre;

std::string conv_line(const std::string& words) { return parse_problem("conv n=2 c=6 k=4 dtype=f16 " + words).text(); }

TEST(Conv, HasOneCanonicalLine) {
  EXPECT_EQ(conv_line("size=9x8 filter=3 stride=1x1 pad=2x2 dilation=1x2 groups=1 pass=FPROP layout=nhwc"),
            "conv n=2 c=6 k=4 size=9x8 filter=3x3 pad=2 dilation=1x2 dtype=f16");
  EXPECT_EQ(conv_line("size=5 filter=3 x.strides=30x1x5 w.strides=18x1x3 y.strides=12x1x3"),
            "conv n=2 c=6 k=4 size=5 filter=3 dtype=f16 layout=nchw");
  EXPECT_EQ(conv_line("size=5 filter=1 layout=nchw x.strides=48x1x8"),
            "conv n=2 c=6 k=4 size=5 filter=1 dtype=f16 x.strides=48x1x8 y.strides=20x1x5");
}

TEST(Conv, ReadsBackFromItsLineAndFromItsTypedFields) {
  for (const std::string words : {"size=9x8x7 filter=3x1x2 stride=2 groups=2 pass=wgrad epilogue=acc+t*s+old",
                                  "size=9 filter=3 pass=dgrad layout=nchw epilogue=acc+bias[c]",
                                  "size=9x8 filter=3 gather=7 scatter=9 y_index.dtype=i64 epilogue=acc+old",
                                  "size=9 filter=3 hidden=8 layout=nchw activation=acc+old"}) {
    v1::Problem problem = parse_problem(conv_line(words));
    EXPECT_EQ(problem.text(), conv_line(words));
    problem.clear_text();
    EXPECT_EQ(normalize(problem).text(), conv_line(words));
  }
}

TEST(Conv, ShapesItsTensorsByPass) {
  const v1::Problem problem =
      parse_problem(conv_line("size=9x8 filter=3x2 stride=2x1 pad=1x0 dilation=1x3 groups=2 pass=wgrad"));
  EXPECT_THAT(shape_of(problem.tensors(0)), ElementsAre(2, 9, 8, 6));
  EXPECT_THAT(shape_of(problem.tensors(1)), ElementsAre(2, 5, 5, 4));
  EXPECT_THAT(shape_of(output_of(problem)), ElementsAre(4, 3, 2, 3));
  EXPECT_THAT(coordinates_of(problem), ElementsAre("k", "r", "s", "c"));
  EXPECT_EQ(flops_of(problem), 2 * (2 * 5 * 5) * (4 * 3 * 2 * 3));
}

TEST(Conv, ATableHasRowsOfChannelsAndAnIndexOfPixels) {
  const v1::Problem problem = parse_problem(conv_line("size=9x8 filter=3 gather=70 scatter=90 epilogue=acc+old"));
  std::vector<std::string> tensors;
  for (const v1::Tensor& tensor : problem.tensors())
    tensors.push_back(tensor.name() + " " + format_extents(shape_of(tensor)));
  EXPECT_THAT(tensors, ElementsAre("x 70x6", "w 4x3x3x6", "y 90x4", "x_index 2x9x8", "y_index 2x7x6", "old 2x7x6x4"));
  EXPECT_EQ(problem.tensors(3).dtype(), v1::DATA_TYPE_I32);
  EXPECT_EQ(problem.tensors(5).dtype(), v1::DATA_TYPE_F16);
}

TEST(Conv, RefusesBadGeometryWithTheNumbers) {
  const std::pair<const char*, const char*> cases[] = {
      {"size=4x9 filter=3 dilation=3 pad=1", "spans 7 and the padded input only 6"},
      {"size=8 filter=3 groups=3", "groups=3 must divide both c=6 and k=4"},
      {"size=8 filter=3 groups=0", "groups=0 must divide"},
      {"size=8 filter=3 stride=0", "stride must be at least 1"},
      {"size=8x8 filter=3x3x3", "filter has 3 axes and size has 2"},
      {"size=2x2x2x2 filter=1", "a conv has 1, 2 or 3"},
      {"size=8", "filter is missing"},
      {"size=8 filter=1 pass=back", "unknown pass 'back'"},
      {"size=8 filter=1 layout=chwn", "unknown layout 'chwn'"},
      {"size=2000000000x2000000000x2000000000 filter=1", "under 2^31"},
      {"size=8 filter=1 gather=4 pass=dgrad", "for the forward pass"},
      {"size=8 filter=1 gather=4 hidden=4", "hidden does not go with gather"},
      {"size=8 filter=1 gather=4 layout=nchw", "give T.strides"},
      {"size=8 filter=1 gather=4 x_index.dtype=f32", "i32 or i64"},
      {"size=8 filter=1 scatter=4 y_index.strides=0x1", "overlap"},
      {"size=8 filter=1 scatter=4 epilogue=acc+old inplace=old", "remove inplace"},
      {"size=8 filter=1 hidden=5 groups=2", "c=6 and hidden=5"},
      {"size=8 filter=1 epilogue=acc+p", "no coordinate 'p'"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { conv_line(each.first); }, testing::ThrowsMessage<Error>(testing::HasSubstr(each.second)));
  }
}

}  // namespace
}  // namespace warptune
