// The formulas of kernels/ptx/math.cuh, run on the host over stand-ins for the GPU's approximate instructions.
#include <gtest/gtest.h>

#include <bit>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "test/device_on_host.h"
// The stand-ins come first.
#include "kernels/ptx/math.cuh"

namespace warptune {
namespace {

using Exact = long double;

template <class T>
class DeviceMath : public testing::Test {
 protected:
  static constexpr bool kSingle = sizeof(T) == 4;
  static constexpr Exact kRelative = kSingle ? 0x1p-19 : 0x1p-46;
  static constexpr Exact kAbsolute = kSingle ? 0x1p-21 : 0x1p-51;
  static constexpr T kInf = std::numeric_limits<T>::infinity();
  static constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

  static bool agrees(T got, Exact want, Exact absolute = 0) {
    if (std::isnan(want) || std::isinf(static_cast<T>(want)))
      return std::isnan(want) ? std::isnan(got) : got == T(want);
    return fabsl(got - want) <= std::max(kRelative * fabsl(want), absolute);
  }

  /// Tries special values, and ordinary ones at every scale up to `reach`.
  static void check(const char* name, T (*function)(T), Exact (*truth)(Exact), double reach, Exact absolute = 0) {
    std::vector<T> inputs = {0, 1, -1, kInf, -kInf, kNan};
    std::mt19937 random(1);
    std::uniform_real_distribution<double> uniform(-reach, reach);
    for (int i = 0; i < 40000; ++i) inputs.push_back(ldexp(uniform(random), i % 2 == 0 ? 0 : -(i / 2 % 40)));
    for (const T x : inputs) {
      ASSERT_TRUE(agrees(function(x), truth(x), absolute)) << name << "(" << x << ") = " << function(x);
    }
  }
};

using FloatTypes = testing::Types<float, double>;
TYPED_TEST_SUITE(DeviceMath, FloatTypes, );

TYPED_TEST(DeviceMath, FunctionsMeetTheirStatedAccuracy) {
  const Exact absolute = this->kAbsolute;
  this->check("exp", fn::exp, expl, 30);
  this->check("log", fn::log, logl, 1e6, absolute);
  this->check("sqrt", fn::sqrt, sqrtl, 1e30);
  this->check("rsqrt", fn::rsqrt, [](Exact x) { return 1 / sqrtl(x); }, 1e30);
  this->check("tanh", fn::tanh, tanhl, 100);
  this->check("sin", fn::sin, sinl, 1e8, absolute);
  this->check("cos", fn::cos, cosl, 1e8, absolute);
  this->check("sigmoid", fn::sigmoid, [](Exact x) { return 1 / (1 + expl(-x)); }, 30);
  this->check("silu", fn::silu, [](Exact x) { return x / (1 + expl(-x)); }, 30);
  for (const double reach : {20.0, 1e30}) {
    this->check("gelu", fn::gelu, [](Exact x) { return x / 2 * erfcl(-x / sqrtl(2)); }, reach, absolute);
    const auto truth = [](Exact x) { return x / 2 * (1 + tanhl(sqrtl(2 / kExactPi) * (x + 0.044715L * x * x * x))); };
    this->check("gelu_tanh", fn::gelu_tanh, truth, reach, absolute);
  }
}

TYPED_TEST(DeviceMath, QuotientsAndRootsThatAreWholeAreExact) {
  for (int i = 0; i < 4000; ++i) {
    const auto x = static_cast<TypeParam>(i);
    ASSERT_EQ(fn::sqrt(x * x), x);
    for (const TypeParam divisor : {3, 7, 49, -1000}) ASSERT_EQ(fn::div(x * divisor, divisor), x);
  }
  const TypeParam huge = std::numeric_limits<TypeParam>::max();
  EXPECT_TRUE(this->agrees(fn::div(huge / 2, huge), 0.5));
}

TYPED_TEST(DeviceMath, DivisionAndPowerFollowCOnSpecialValues) {
  const std::vector<TypeParam> values = {0,  -0.0, 1,  -1,   0.5,        -0.3,        2,
                                         -2, 3,    -3, 7.25, this->kInf, -this->kInf, this->kNan};
  for (const TypeParam x : values) {
    for (const TypeParam y : values) {
      EXPECT_TRUE(this->agrees(fn::div(x, y), Exact{x} / y)) << x << " / " << y;
      EXPECT_TRUE(this->agrees(fn::pow(x, y), powl(x, y))) << x << " ** " << y;
    }
  }
  EXPECT_TRUE(this->agrees(fn::pow(TypeParam(1234567), TypeParam(5.5)), powl(1234567, 5.5)));
  EXPECT_TRUE(this->agrees(fn::pow_by<-3>(TypeParam(-1.5)), powl(-1.5, -3)));
}

TYPED_TEST(DeviceMath, FloorDivisionOfFloatsFollowsPython) {
  using T = TypeParam;
  EXPECT_EQ(fn::floor_div(T(-7.5), T(2)), -4);
  EXPECT_EQ(fn::mod(T(-7.5), T(2)), 0.5);
  EXPECT_EQ(fn::mod(T(7.5), T(-2)), -0.5);
  EXPECT_EQ(fn::floor_div(T(1), T(0.1)), 9);
  EXPECT_EQ(fn::floor_div(T(1), T(0)), this->kInf);
  EXPECT_TRUE(std::isnan(fn::mod(T(1), T(0))));
}

TEST(DeviceMinMax, PropagateNan) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  for (const double value : {fn::min(nan, 1.0), fn::min(1.0, nan), fn::max(1.0, nan), fn::relu(nan)}) {
    EXPECT_TRUE(std::isnan(value));
  }
}

template <class T>
void check_integer_division() {
  __extension__ using Wide = __int128;
  constexpr T kMin = std::numeric_limits<T>::min();
  constexpr T kMax = std::numeric_limits<T>::max();
  const std::vector<T> values = {kMin, kMin + 1, -1000003, -8, -7, -1, 0, 1, 2, 7, 14, 65536, kMax / 3, kMax};
  for (const T x : values) {
    for (const T y : values) {
      const Wide rest = y == 0 ? 0 : (Wide{x} % y + y) % y;
      EXPECT_EQ(fn::mod(x, y), static_cast<T>(rest)) << x << " % " << y;
      EXPECT_EQ(fn::floor_div(x, y), static_cast<T>(y == 0 ? 0 : (x - rest) / y)) << x << " // " << y;
    }
    EXPECT_EQ(fn::mod_by<7>(x), fn::mod(x, T(7))) << x;
    EXPECT_EQ(fn::floor_div_by<7>(x), fn::floor_div(x, T(7))) << x;
  }
}

TEST(DeviceIntegers, DivideAsPythonDoes) {
  check_integer_division<int>();
  check_integer_division<long long>();
}

}  // namespace
}  // namespace warptune
