// The shape that preloading gives a graph. test/gpu/test_ops.py runs such a graph.
#include "core/launch/preload.h"

#include <gmock/gmock.h>

#include <bit>

#include "test/core/launch/capturing_driver.h"
#include "warptune/error.h"

namespace warptune::launch {
namespace {

using test::capture;
using testing::ElementsAre;
using testing::FieldsAre;

class PreloadTest : public testing::Test {
 protected:
  PreloadTest() { begin_capture(); }

  static void begin_capture() {
    static uint64_t captures = 0;
    capture() = {.id = ++captures};
  }

  static void layer(intptr_t stream = 0, size_t bytes = 1 << 20) {
    preload(std::bit_cast<void*>(stream), "weights", bytes);
    capture().add(stream);
    mark_end_of_layer(std::bit_cast<void*>(stream));
  }

  static void other_kernels(int count, intptr_t stream = 0) {
    while (count-- > 0) capture().add(stream);
  }

  static auto node(unsigned lines, auto... follows) { return FieldsAre(ElementsAre(follows...), lines); }
};

TEST_F(PreloadTest, BranchesFormOneChainForWhichNoKernelOfTheModelWaits) {
  layer();
  other_kernels(1);
  layer();
  other_kernels(2);
  layer();
  EXPECT_THAT(capture().nodes, ElementsAre(node(0), node(0, 0), node(240, 0), node(0, 1), node(0, 3), node(0, 4),
                                           node(400, 3, 2), node(0, 5)));
}

TEST_F(PreloadTest, ItReadsNoByteBeyondTheWeights) {
  layer();
  other_kernels(1);
  layer(0, 3 * 128 - 1);
  EXPECT_THAT(capture().nodes.at(2), node(2, 0));
}

TEST_F(PreloadTest, ThereIsNoBranchWithoutAGapOnTheSameStreamOfTheSameCapture) {
  layer();
  layer();
  other_kernels(1, 1);
  layer(1);
  EXPECT_EQ(capture().nodes.size(), 4);

  begin_capture();
  other_kernels(9, 1);
  layer(1);
  EXPECT_EQ(capture().nodes.size(), 10);
}

TEST_F(PreloadTest, ARefusedLaunchLeavesTheStreamWhereItWas) {
  layer();
  other_kernels(1);
  capture().refuses_launches = true;
  EXPECT_THROW(layer(), Error);
  EXPECT_THAT(capture().last_nodes[0], ElementsAre(1));
}

}  // namespace
}  // namespace warptune::launch
