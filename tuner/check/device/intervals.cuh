// The expression language on intervals: all the values that a correct kernel may compute from a sum that it may have.
//
// A fixed tolerance cannot judge any formula: where(acc > 0, 1, -1) may come out either way near zero, and nowhere
// else. The host defines kComputesInF64 and kHasShortOutput before this.
#pragma once

#include "tuner/check/device/numbers.cuh"

namespace warptune::reference {

/// Both ends are NaN if it can be nothing else.
struct Real {
  double low, high;
  bool may_be_nan;

  bool holds(double x) const { return low <= x && x <= high; }
  double nearest_to(double x) const { return holds(x) ? x : low; }
  void include(double x) { *this = {fmin(low, x), fmax(high, x), may_be_nan || isnan(x)}; }
};

struct Whole {
  Index low, high;

  bool is_known() const { return low == high; }
};

inline Real nothing(bool may_be_nan) { return {not_a_number(), not_a_number(), may_be_nan}; }
inline Real anything() { return {-infinity(), infinity(), true}; }
inline Whole any_whole() { return {-0x7FFFFFFFFFFFFFFF - 1, 0x7FFFFFFFFFFFFFFF}; }
inline Whole whole(Index value) { return {value, value}; }

inline Real loosened(Real x, double relative, double absolute) {
  return {x.low * (1 - copysign(relative, x.low)) - absolute, x.high * (1 + copysign(relative, x.high)) + absolute,
          x.may_be_nan};
}

/// Allows for one rounding, and for none, as in a fused multiply-add.
inline Real rounded(Real x) {
  if (kComputesInF64) return loosened(x, 0x1p-52, 0);
  return {__double2float_rd(x.low), __double2float_ru(x.high), x.may_be_nan};
}

/// Allows for the error of a function. One that crosses zero away from the origin has an absolute error too.
inline Real approximated(Real x, bool has_absolute_error = false) {
  const double relative = kComputesInF64 ? 0x1p-44 : 0x1p-16, smallest = kComputesInF64 ? 0x1p-1022 : 0x1p-126;
  return rounded(loosened(x, relative, has_absolute_error ? relative / 16 : smallest));
}

inline Real real(Real x) { return x; }
inline Real real(double x) { return kComputesInF64 ? Real{x, x, x != x} : rounded({x, x, x != x}); }
inline Real real(Whole x) { return {real(__ll2double_rd(x.low)).low, real(__ll2double_ru(x.high)).high, false}; }

/// The values of a function that is monotonic between zero, `turn` and the ends.
template <class F>
Real image(Real x, F f, double turn = 0) {
  Real y = nothing(x.may_be_nan);
#pragma unroll 1
  for (int n = 0; n < 5; ++n)
    y.include(f(n == 0 ? x.high : n == 1 ? x.low : x.nearest_to(n == 2 ? turn : n == 3 ? 0.0 : -0.0)));
  return y;
}

template <class F>
Real image(Real x, Real y, F f) {
  const auto probe = [](Real of, int n) {
    return n == 0 ? of.high : n == 1 ? of.low : of.nearest_to(n == 2 ? 0.0 : -0.0);
  };
  Real z = nothing(x.may_be_nan || y.may_be_nan);
#pragma unroll 1
  for (int n = 0; n < 16; ++n) z.include(f(probe(x, n / 4), probe(y, n % 4)));
  return z;
}

/// Exact, wrapping included, if both are known. Otherwise f must be monotonic in each.
template <class F>
Whole image(Whole x, Whole y, F f) {
  const auto is_small = [](Whole of) { return of.low > -0x80000000LL && of.high < 0x80000000LL; };
  if (!(x.is_known() && y.is_known()) && !(is_small(x) && is_small(y))) return any_whole();
  const Index a = f(x.low, y.low), b = f(x.low, y.high), c = f(x.high, y.low), d = f(x.high, y.high);
  return {min(min(a, b), min(c, d)), max(max(a, b), max(c, d))};
}

// Truth and comparisons.

inline Whole truth(bool may_be_false, bool may_be_true) { return {!may_be_false, may_be_true}; }
inline Whole truth(Whole x) { return truth(x.low <= 0 && 0 <= x.high, x.low != 0 || x.high != 0); }
inline Whole truth(Real x) { return truth(x.holds(0), x.low != 0 || x.high != 0 || x.may_be_nan); }
inline bool has_nan(Whole, Whole) { return false; }
inline bool has_nan(Real x, Real y) { return x.may_be_nan || y.may_be_nan; }

inline Whole op_not(Whole x) { return {1 - x.high, 1 - x.low}; }
inline Whole op_and(Whole x, Whole y) { return {x.low & y.low, x.high & y.high}; }
inline Whole op_or(Whole x, Whole y) { return {x.low | y.low, x.high | y.high}; }

template <class T>
Whole op_less(T x, T y) {
  return truth(x.high >= y.low || has_nan(x, y), x.low < y.high);
}
template <class T>
Whole op_less_equal(T x, T y) {
  return truth(x.high > y.low || has_nan(x, y), x.low <= y.high);
}
template <class T>
Whole op_greater(T x, T y) {
  return op_less(y, x);
}
template <class T>
Whole op_greater_equal(T x, T y) {
  return op_less_equal(y, x);
}
template <class T>
Whole op_equal(T x, T y) {
  return op_and(op_less_equal(x, y), op_less_equal(y, x));
}
template <class T>
Whole op_not_equal(T x, T y) {
  return op_not(op_equal(x, y));
}

inline Whole either(Whole x, Whole y) { return {min(x.low, y.low), max(x.high, y.high)}; }
inline Real either(Real x, Real y) { return {fmin(x.low, y.low), fmax(x.high, y.high), has_nan(x, y)}; }

template <class T>
T op_where(Whole condition, T x, T y) {
  return condition.low == 1 ? x : condition.high == 0 ? y : either(x, y);
}

// Integers.

inline Whole op_add(Whole x, Whole y) {
  return image(x, y, [](Word a, Word b) -> Index { return a + b; });
}
inline Whole op_subtract(Whole x, Whole y) {
  return image(x, y, [](Word a, Word b) -> Index { return a - b; });
}
inline Whole op_multiply(Whole x, Whole y) {
  return image(x, y, [](Word a, Word b) -> Index { return a * b; });
}
inline Whole op_negate(Whole x) { return op_subtract(whole(0), x); }
inline Whole op_min(Whole x, Whole y) { return {min(x.low, y.low), min(x.high, y.high)}; }
inline Whole op_max(Whole x, Whole y) { return {max(x.low, y.low), max(x.high, y.high)}; }
inline Whole op_floor(Whole x) { return x; }
inline Whole op_int(Whole x) { return x; }

inline Whole op_floor_divide(Whole x, Whole y) {
  if (!y.is_known() && y.low <= 0 && 0 <= y.high) return any_whole();
  return image(x, y, [](Index a, Index b) -> Index {
    if (b == 0 || b == -1) return static_cast<Word>(a) * b;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
  });
}

inline Whole op_modulo(Whole x, Whole y) {
  if (!x.is_known() || !y.is_known() || y.low == 0) return either(whole(0), y);
  return op_subtract(x, op_multiply(op_floor_divide(x, y), y));
}

inline Whole op_power(Whole x, Whole exponent) {
  Whole result = whole(1);
  for (Index rest = exponent.low; rest > 0; rest /= 2, x = op_multiply(x, x)) {
    if (rest % 2 == 1) result = op_multiply(result, x);
  }
  return result;
}

// Floats.

inline Real op_add(Real x, Real y) {
  return rounded(image(x, y, [](double a, double b) { return a + b; }));
}
inline Real op_negate(Real x) { return {-x.high, -x.low, x.may_be_nan}; }
inline Real op_subtract(Real x, Real y) { return op_add(x, op_negate(y)); }
inline Real op_multiply(Real x, Real y) {
  return rounded(image(x, y, [](double a, double b) { return a * b; }));
}
inline Real op_min(Real x, Real y) {
  return image(x, y, [](double a, double b) { return a < b || isnan(a) ? a : b; });
}
inline Real op_max(Real x, Real y) { return op_negate(op_min(op_negate(x), op_negate(y))); }
inline Real op_floor(Real x) { return {floor(x.low), floor(x.high), x.may_be_nan}; }

/// Towards zero. It saturates, and NaN gives 0.
inline Index truncated(double x) {
  if (fabs(x) >= 0x1p63) return x < 0 ? any_whole().low : any_whole().high;
  return isnan(x) ? 0 : static_cast<Index>(x);
}

inline Whole op_int(Real x) {
  const Whole ends = {truncated(x.low), truncated(x.high)};
  return x.may_be_nan ? either(ends, whole(0)) : ends;
}

/// Quotients and roots that are whole numbers are exact.
inline Real exact_if_whole(Real x) { return x.low == x.high && x.low == floor(x.low) ? rounded(x) : approximated(x); }

inline Real op_divide(Real x, Real y) {
  return exact_if_whole(image(x, y, [](double a, double b) { return a / b; }));
}

inline Real op_floor_divide(Real x, Real y) {
  const bool may_be_infinite = isinf(x.low) || isinf(x.high) || isinf(y.low) || isinf(y.high);
  return y.holds(0) || may_be_infinite ? anything() : op_floor(op_divide(x, y));
}

inline Real op_modulo(Real x, Real y) {
  const Real quotient = op_floor_divide(x, y);
  if (quotient.low == quotient.high) return op_subtract(x, op_multiply(quotient, y));
  return quotient.may_be_nan ? anything() : either(real(0.0), y);
}

inline Real op_power(Real x, Real y) {
  if (y.low != y.high && x.low < 0) return anything();
  Real z = approximated(image(x, y, [](double a, double b) { return pow(a, b); }));
  // Infinities and zeros go by way of sqrt for an exponent of a half, and then have other signs.
  return fabs(y.low) == 0.5 && (isinf(x.low) || x.holds(0)) ? anything() : z;
}

template <class T>
T op_abs(T x) {
  const T size = op_max(x, op_negate(x));
  return x.low < 0 && x.high > 0 ? either(size, T{}) : size;
}
template <class T>
T op_relu(T x) {
  return op_max(x, T{});
}
template <class T>
T op_clamp(T x, T low, T high) {
  return op_min(op_max(x, low), high);
}

inline Real op_exp(Real x) {
  return approximated(image(x, [](double a) { return exp(a); }));
}
inline Real op_log(Real x) {
  return approximated(image(x, [](double a) { return log(a); }), true);
}
inline Real op_sqrt(Real x) {
  return exact_if_whole(image(x, [](double a) { return sqrt(a); }));
}
inline Real op_rsqrt(Real x) {
  return approximated(image(x, [](double a) { return 1 / sqrt(a); }));
}
inline Real op_tanh(Real x) {
  return approximated(image(x, [](double a) { return tanh(a); }));
}
inline Real op_erf(Real x) {
  return approximated(image(x, [](double a) { return erf(a); }));
}
inline Real op_sigmoid(Real x) {
  return approximated(image(x, [](double a) { return 1 / (1 + exp(-a)); }));
}

/// sin(pi * half_turns(x)), which peaks wherever half_turns is an odd multiple of a half.
inline Real wave(Real x, double phase) {
  if (!(fmax(-x.low, x.high) <= 1e8)) return {-1.001, 1.001, true};
  const Real half_turns = loosened({x.low / 3.141592653589793 + phase, x.high / 3.141592653589793 + phase}, 0x1p-50, 0);
  Real y = image(half_turns, [](double a) { return sinpi(a); });
  const double peak = ceil(half_turns.low - 0.5) + 0.5;
  y.include(sinpi(half_turns.nearest_to(peak)));
  y.include(sinpi(half_turns.nearest_to(peak + 1)));
  y.may_be_nan = x.may_be_nan;
  return approximated(y, true);
}
inline Real op_sin(Real x) { return wave(x, 0); }
inline Real op_cos(Real x) { return wave(x, 0.5); }

// Each of these has one minimum, whose place is given. Its gate may be flushed to zero while it is still normal.

inline Real op_silu(Real x) {
  const Real y = image(x, [](double a) { return a / (1 + exp(-a)); }, -1.2784645427610738);
  return approximated(loosened(y, 0, kComputesInF64 ? 0x1p-1010 : 0x1p-118));
}

inline Real op_gelu(Real x) {
  return approximated(
      image(x, [](double a) { return a / 2 * erfc(-a * 0.7071067811865476); }, -0.7517915246935645), true);
}

/// cuBLASLt takes the hardware's tanh, whose error a 16-bit output hides.
inline Real op_gelu_tanh(Real x) {
  const auto f = [](double a) { return a / (1 + exp(-1.5957691216057308 * (a + 0.044715 * a * a * a))); };
  const double hardware_error = kHasShortOutput ? 0x1p-10 * fmin(fmax(-x.low, x.high), 8.0) : 0;
  return approximated(loosened(image(x, f, -0.7524614220710163), 0, hardware_error), true);
}

/// What a formula can ask about one element.
struct Element {
  const BoundsArguments& args;
  Place place;
  Index slot;

  Real real_acc() const { return real_sum(args.sums[slot]); }
  Real real_acc2() const { return real_sum(args.second_sums[slot]); }
  Whole whole_acc() const { return whole_sum(args.sums[slot]); }
  Whole whole_acc2() const { return whole_sum(args.second_sums[slot]); }

  Real real_sum(double sum) const {
    constexpr double kMayOverflow = 1e30, kMayUnderflow = 0x1p-110;
    if (args.slack != nullptr && !(args.slack[slot] < kMayOverflow)) return anything();
    const double error =
        args.slack != nullptr ? args.slack[slot] + kMayUnderflow : args.error * (args.typical_size + fabs(sum));
    return error == 0 || isnan(sum) ? real(sum) : rounded({sum - error, sum + error, false});
  }
  Whole whole_sum(double sum) const {
    const double slack = args.slack != nullptr ? args.slack[slot] : 0;
    const int low = static_cast<Index>(sum - slack), high = static_cast<Index>(sum + slack);
    return low <= high ? Whole{low, high} : any_whole();
  }
  Real real_operand(int index) const { return real(load(args.operands[index], place)); }
  Whole whole_operand(int index) const {
    return whole(load_integer(args.operands[index], args.operands[index].offset_of(place)));
  }
  Real scalar(int index) const { return real(args.scalars[index]); }
  Whole coordinate(int axis) const { return whole(args.coordinates[axis].offset_of(place)); }
};

inline Bounds<double> stored(Type type, Whole x) { return {round_to(type, x.low), round_to(type, x.high)}; }

inline Bounds<double> stored(Type type, Real x) {
  const double low = round_to(type, x.low), high = round_to(type, x.high);
  if (!x.may_be_nan) return {low, high};
  return type >= Type::kI8 ? Bounds<double>{fmin(low, 0.0), fmax(high, 0.0)} : Bounds<double>{not_a_number(), high};
}

template <class Formula>
void write_bounds(const BoundsArguments& args, Formula formula) {
  for_own_elements(args.coverage, [&](Place place, Index slot) {
    const Bounds<double> bounds = stored(args.output_type, formula(Element{args, place, slot}));
    if (needs_wide_bounds(args.output_type)) {
      static_cast<Bounds<double>*>(args.bounds)[slot] = bounds;
    } else {
      static_cast<Bounds<float>*>(args.bounds)[slot] = {static_cast<float>(bounds.low),
                                                        static_cast<float>(bounds.high)};
    }
  });
}

}  // namespace warptune::reference
