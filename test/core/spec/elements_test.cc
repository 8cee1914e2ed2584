#include "core/spec/elements.h"

#include <cmath>
#include <set>

#include "core/problem/dtype.h"
#include "core/spec/npy.h"
#include "test/throws_error.h"

namespace warptune::spec {
namespace {

using namespace std::string_literals;

double stored(v1::DataType type, double value) {
  std::array<char, 8> bytes{};
  store_element(type, value, bytes.data());
  return load_element(type, bytes.data());
}

TEST(Elements, EveryNarrowFloatSurvivesAndOthersRoundToEven) {
  for (const v1::DataType type : {v1::DATA_TYPE_F16, v1::DATA_TYPE_BF16, v1::DATA_TYPE_E4M3, v1::DATA_TYPE_E5M2}) {
    for (unsigned code = 0; code < 1U << 8 * dtype_bytes(type); ++code) {
      const double value = load_element(type, reinterpret_cast<const char*>(&code));
      if (!std::isfinite(value)) continue;
      ASSERT_EQ(stored(type, value), value) << code;
    }
  }
  EXPECT_EQ(load_element(v1::DATA_TYPE_F16, "\x00\x3C"), 1);
  EXPECT_EQ(load_element(v1::DATA_TYPE_F16, "\x01\x80"), -0x1p-24);
  EXPECT_EQ(stored(v1::DATA_TYPE_F16, 2049), 2048);
  EXPECT_EQ(stored(v1::DATA_TYPE_F16, 2051), 2052);
  EXPECT_EQ(stored(v1::DATA_TYPE_F16, 65520), INFINITY);
  EXPECT_EQ(stored(v1::DATA_TYPE_E4M3, 1000), 448);
  EXPECT_TRUE(std::isnan(stored(v1::DATA_TYPE_E4M3, NAN)));
  EXPECT_EQ(stored(v1::DATA_TYPE_U8, 300), 255);
  EXPECT_EQ(stored(v1::DATA_TYPE_I16, -1e9), -32768);
}

TEST(Elements, IntegersFillTheirRangeWithBothEnds) {
  v1::Kernel::Data data;
  data.mutable_uniform()->set_low(-1);
  data.mutable_uniform()->set_high(2);
  const std::string bytes = generate_elements(v1::DATA_TYPE_I8, data, 200, 1);
  EXPECT_THAT(std::set<signed char>(bytes.begin(), bytes.end()), testing::ElementsAre(-1, 0, 1, 2));
}

std::string npy(const std::string& descr, const std::string& order, const std::string& shape,
                const std::string& elements) {
  const std::string header = "{'descr': " + descr + ", 'fortran_order': " + order + ", 'shape': " + shape + ", }  \n";
  return "\x93NUMPY\x01\x00"s + static_cast<char>(header.size()) + '\0' + header + elements;
}

TEST(Npy, GivesRowMajorLittleEndianElements) {
  const Array array = read_npy(npy("'>i2'", "True", "(2, 3)", "\0a\0d\0b\0e\0c\0f"s));
  EXPECT_THAT(array.shape, testing::ElementsAre(2, 3));
  EXPECT_EQ(converted(array, v1::DATA_TYPE_U8).elements, "abcdef");
  EXPECT_THAT(read_npy(npy("'|b1'", "False", "()", "\1")).shape, testing::IsEmpty());
}

TEST(Npy, RefusesWhatItCannotRead) {
  for (const auto& [bytes, words] : std::initializer_list<std::pair<std::string, const char*>>{
           {"1,2,3", "not a .npy"},
           {"PK\3\4", ".npz"},
           {npy("'<f4'", "False", "(2,)", "1234"), "takes 8 bytes and it holds 4"},
           {npy("'<c8'", "False", "(0,)", ""), "its type is <c8"},
           {npy("[('a', '<i4')]", "False", "(0,)", ""), "records"}}) {
    EXPECT_THAT([&bytes = bytes] { read_npy(bytes); }, test::throws_error(Code::kInvalidArgument, words));
  }
  EXPECT_THAT([] { converted(read_npy(npy("'<f2'", "False", "(1,)", "\x00\x38"s)), v1::DATA_TYPE_I32); },
              test::throws_error(Code::kInvalidArgument, "is 0.5"));
}

}  // namespace
}  // namespace warptune::spec
