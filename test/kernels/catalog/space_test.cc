#include "kernels/family/space.h"

#include <gmock/gmock.h>

#include "test/throws_error.h"

namespace warptune::kernels {
namespace {

using test::throws_error;
using testing::ElementsAre;
using testing::IsEmpty;
using Reach = Space::Reach;

class SmallSpace : public testing::Test {
 protected:
  SmallSpace() {
    space.facts({"room"})
        .require("room > 0", "there is no room")
        .choose("width", {2, 4, 8})
        .choose("height", {1, 3})
        .let("area", "width * height")
        .prefer("area > 2")
        .knob("depth", {1, 2, 8}, "clamp(room // area, 1, 8)")
        .require("area * depth <= room", "it is too large");
  }

  std::vector<std::string> configs(int64_t room, const Values& pinned = {}, Reach reach = Reach::kPreferred) {
    std::vector<std::string> found;
    reason = space.walk({{"room", room}}, pinned, reach, [&](const Point& point) { found.push_back(point.config()); });
    return found;
  }

  Space space;
  std::string reason;
};

TEST_F(SmallSpace, EnumeratesChoicesAndLeavesKnobsAtTheirDefaults) {
  EXPECT_THAT(configs(8),
              ElementsAre("width=2,height=3,depth=1", "width=4,height=1,depth=2", "width=8,height=1,depth=1"));
}

TEST_F(SmallSpace, WhatIsNotPreferredIsStillLegal) {
  EXPECT_THAT(configs(3), IsEmpty());
  EXPECT_THAT(configs(3, {}, Reach::kLegal), ElementsAre("width=2,height=1,depth=1"));
}

TEST_F(SmallSpace, AKnobMayBePinnedBetweenItsSteps) {
  EXPECT_THAT(configs(20, {{"width", 4}, {"depth", 5}}), ElementsAre("width=4,height=1,depth=5"));
}

TEST_F(SmallSpace, APointHasTheFactsAndWhatIsDerived) {
  std::vector<int64_t> seen;
  space.walk({{"room", 50}}, {{"width", 8}, {"height", 3}}, Reach::kLegal, [&](const Point& point) {
    seen = {point["room"], point["area"], point["depth"]};
    EXPECT_THAT([&] { return point["volume"]; }, throws_error(Code::kInternal, "volume"));
  });
  EXPECT_THAT(seen, ElementsAre(50, 24, 2));
}

TEST_F(SmallSpace, GivesTheFurthestRequirementThatFailed) {
  EXPECT_THAT(configs(0), IsEmpty());
  EXPECT_EQ(reason, "there is no room");
  EXPECT_THAT(configs(1), IsEmpty());
  EXPECT_EQ(reason, "it is too large");
}

TEST_F(SmallSpace, ABadPinIsNamedWithWhatWouldDo) {
  const auto pinning = [&](const char* name, int64_t value) { return [=, this] { configs(8, {{name, value}}); }; };
  EXPECT_THAT(pinning("area", 4), throws_error(Code::kInvalidArgument, "'area'; use width, height, depth"));
  EXPECT_THAT(pinning("width", 3), throws_error(Code::kInvalidArgument, "width=3 is not offered; use 2, 4, 8"));
  EXPECT_THAT(pinning("depth", 9), throws_error(Code::kInvalidArgument, "depth=9 is out of range; use 1 to 8"));
}

TEST_F(SmallSpace, AMistakeInADeclarationIsCaughtAtOnce) {
  EXPECT_THAT([&] { space.let("area", "1"); }, throws_error(Code::kInternal, "area twice"));
  EXPECT_THROW(space.prefer("volume > 1"), Error);
}

TEST(ParseConfig, ToleratesSpacesAndStrayCommas) {
  EXPECT_EQ(parse_config(" tile_m = 128 ,, shift=-2,"), (Values{{"tile_m", 128}, {"shift", -2}}));
  EXPECT_THAT(parse_config(""), IsEmpty());
}

TEST(ParseConfig, NamesWhatIsNotAKeyAndAnInteger) {
  for (const std::string pair :
       {"tile_m", "tile_m=", "tile_m=big", "tile_m=1.5", "tile_m=1 stages=2", "=", "tile_m=99999999999999999999"}) {
    EXPECT_THAT([&] { parse_config("tile_n=8," + pair); }, throws_error(Code::kInvalidArgument, "'" + pair + "'"));
  }
  EXPECT_THAT([] { parse_config("stages=2,stages=2"); }, throws_error(Code::kInvalidArgument, "stages twice"));
}

}  // namespace
}  // namespace warptune::kernels
