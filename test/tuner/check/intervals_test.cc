// The checker's intervals against the kernels' formulas, on the values where the two are likeliest to part.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <limits>

#include "test/device_on_host.h"
// The stand-ins come first.
#include "kernels/ptx/math.cuh"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#define __longlong_as_double(bits) std::bit_cast<double>(bits)
#define __uint_as_float(bits) std::bit_cast<float>(bits)
#define __float_as_uint(value) std::bit_cast<unsigned>(value)
#define __clz(bits) std::countl_zero(static_cast<unsigned>(bits))
#define __ll2double_rd(value) static_cast<double>(value)
#define __ll2double_ru(value) static_cast<double>(value)
#define __double2float_rd(value) float_towards(value, -INFINITY)
#define __double2float_ru(value) float_towards(value, INFINITY)
#define sinpi(x) static_cast<double>(sinl(kExactPi * (x)))

namespace warptune::reference {

using std::max;
using std::min;

constexpr bool kComputesInF64 = false, kHasShortOutput = false;
constexpr struct {
  unsigned x = 0;
} blockIdx, threadIdx;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

inline float float_towards(double exact, float side) {
  const auto nearest = static_cast<float>(exact);
  return (side < 0 ? nearest > exact : nearest < exact) ? nextafterf(nearest, side) : nearest;
}

}  // namespace warptune::reference

#include "tuner/check/device/intervals.cuh"

namespace warptune::reference {
namespace {

constexpr std::array kValues = {-INFINITY, -7.5F, -2.0F, -1.0F, -0.5F,    -0.0F, 0.0F,
                                0.5F,      1.0F,  2.0F,  3.0F,  INFINITY, NAN};

bool allows(Reals interval, float value) { return isnan(value) ? interval.may_be_nan : interval.holds(value); }

TEST(Intervals, HoldWhatAKernelMakesOfOneValue) {
  const std::tuple<const char*, Reals (*)(Reals), float (*)(float)> functions[] = {
      {"exp", op_exp, fn::exp},
      {"log", op_log, fn::log},
      {"sqrt", op_sqrt, fn::sqrt},
      {"rsqrt", op_rsqrt, fn::rsqrt},
      {"tanh", op_tanh, fn::tanh},
      {"erf", op_erf, fn::erf},
      {"sigmoid", op_sigmoid, fn::sigmoid},
      {"sin", op_sin, fn::sin},
      {"cos", op_cos, fn::cos},
      {"silu", op_silu, fn::silu},
      {"gelu", op_gelu, fn::gelu},
      {"gelu_tanh", op_gelu_tanh, fn::gelu_tanh},
      {"floor", op_floor, fn::floor},
      {"abs", op_abs, fn::abs},
      {"relu", op_relu, fn::relu}};
  for (const auto& [name, bound, compute] : functions) {
    for (const float x : kValues)
      EXPECT_TRUE(allows(bound(real(x)), compute(x))) << name << ' ' << x << ": " << compute(x);
  }
}

TEST(Intervals, HoldWhatAKernelMakesOfTwo) {
  const std::tuple<const char*, Reals (*)(Reals, Reals), float (*)(float, float)> functions[] = {
      {"+", op_add, fn::add},
      {"-", op_subtract, fn::sub},
      {"*", op_multiply, fn::mul},
      {"/", op_divide, fn::div},
      {"//", op_floor_divide, fn::floor_div},
      {"%", op_modulo, fn::mod},
      {"**", op_power, fn::pow},
      {"min", op_min, fn::min},
      {"max", op_max, fn::max}};
  for (const auto& [name, bound, compute] : functions) {
    for (const float x : kValues) {
      for (const float y : kValues)
        EXPECT_TRUE(allows(bound(real(x), real(y)), compute(x, y)))
            << x << ' ' << name << ' ' << y << ": " << compute(x, y);
    }
  }
}

TEST(Intervals, IntCutsTowardsZeroAndSaturates) {
  const auto ends = [](Reals x) { return std::pair(op_int(x).low, op_int(x).high); };
  EXPECT_EQ(ends({-2.9, 3.9, false}), std::pair(-2LL, 3LL));
  EXPECT_EQ(ends({2.5, INFINITY, true}), std::pair(0LL, std::numeric_limits<long long>::max()));
  EXPECT_EQ(ends(real(NAN)), std::pair(0LL, 0LL));
}

TEST(Intervals, ARemainderFollowsPythonAndIsJudgedExactly) {
  EXPECT_EQ(fn::mod(1.0F, -INFINITY), -INFINITY);
  EXPECT_EQ(fn::mod(-1.0F, -INFINITY), -1);
  const Reals remainder = op_modulo(real(-7.5), real(2.0));
  EXPECT_EQ(std::tuple(remainder.low, remainder.high, remainder.may_be_nan), std::tuple(0.5, 0.5, false));
}

}  // namespace
}  // namespace warptune::reference
