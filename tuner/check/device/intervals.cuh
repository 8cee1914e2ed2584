// The expression language on intervals: all the values that a correct kernel may compute from a sum that it may have.
//
// A fixed tolerance cannot judge every epilogue: where(acc > 0, 1, -1) may come out either way near zero, and nowhere
// else. The host defines kComputesInF64 and kHasShortOutput before this.
#pragma once

#include "tuner/check/device/numbers.cuh"

namespace warptune::reference {

/// An interval of real numbers. Both ends are NaN if the value can be nothing else.
struct Reals {
  double low, high;
  bool may_be_nan;

  bool holds(double x) const { return low <= x && x <= high; }
  double nearest_to(double x) const { return holds(x) ? x : low; }
  void include(double x) { *this = {fmin(low, x), fmax(high, x), may_be_nan || isnan(x)}; }
};

struct Integers {
  Index low, high;

  bool is_known() const { return low == high; }
};

inline Reals nothing(bool may_be_nan) { return {not_a_number(), not_a_number(), may_be_nan}; }
inline Reals anything() { return {-infinity(), infinity(), true}; }
inline Integers any_integer() { return {-0x7FFFFFFFFFFFFFFF - 1, 0x7FFFFFFFFFFFFFFF}; }
inline Integers integer(Index value) { return {value, value}; }

inline Reals loosened(Reals x, double relative, double absolute) {
  return {x.low * (1 - copysign(relative, x.low)) - absolute, x.high * (1 + copysign(relative, x.high)) + absolute,
          x.may_be_nan};
}

/// Allows for one rounding, and for none, as in a fused multiply-add.
inline Reals rounded(Reals x) {
  if (kComputesInF64) return loosened(x, 0x1p-52, 0);
  return {__double2float_rd(x.low), __double2float_ru(x.high), x.may_be_nan};
}

/// Allows for the error of a function. One that crosses zero away from the origin has an absolute error too.
inline Reals approximated(Reals x, bool has_absolute_error = false) {
  const double relative = kComputesInF64 ? 0x1p-44 : 0x1p-16, smallest = kComputesInF64 ? 0x1p-1022 : 0x1p-126;
  return rounded(loosened(x, relative, has_absolute_error ? relative / 16 : smallest));
}

inline Reals real(Reals x) { return x; }
inline Reals real(double x) { return kComputesInF64 ? Reals{x, x, x != x} : rounded({x, x, x != x}); }
inline Reals real(Integers x) { return {real(__ll2double_rd(x.low)).low, real(__ll2double_ru(x.high)).high, false}; }

/// The values of a function that is monotonic between zero, `turn` and the ends.
template <class F>
Reals image(Reals x, F f, double turn = 0) {
  Reals y = nothing(x.may_be_nan);
#pragma unroll 1
  for (int n = 0; n < 5; ++n)
    y.include(f(n == 0 ? x.high : n == 1 ? x.low : x.nearest_to(n == 2 ? turn : n == 3 ? 0.0 : -0.0)));
  return y;
}

template <class F>
Reals image(Reals x, Reals y, F f) {
  const auto probe = [](Reals of, int n) {
    return n == 0 ? of.high : n == 1 ? of.low : of.nearest_to(n == 2 ? 0.0 : -0.0);
  };
  Reals z = nothing(x.may_be_nan || y.may_be_nan);
#pragma unroll 1
  for (int n = 0; n < 16; ++n) z.include(f(probe(x, n / 4), probe(y, n % 4)));
  return z;
}

/// The result is exact, wrapping included, if both are known. Otherwise f must be monotonic in each.
template <class F>
Integers image(Integers x, Integers y, F f) {
  const auto is_small = [](Integers of) { return of.low > -0x80000000LL && of.high < 0x80000000LL; };
  if (!(x.is_known() && y.is_known()) && !(is_small(x) && is_small(y))) return any_integer();
  const Index a = f(x.low, y.low), b = f(x.low, y.high), c = f(x.high, y.low), d = f(x.high, y.high);
  return {min(min(a, b), min(c, d)), max(max(a, b), max(c, d))};
}

// Truth and comparisons.

inline Integers truth(bool may_be_false, bool may_be_true) { return {!may_be_false, may_be_true}; }
inline Integers truth(Integers x) { return truth(x.low <= 0 && 0 <= x.high, x.low != 0 || x.high != 0); }
inline Integers truth(Reals x) { return truth(x.holds(0), x.low != 0 || x.high != 0 || x.may_be_nan); }
inline bool has_nan(Integers, Integers) { return false; }
inline bool has_nan(Reals x, Reals y) { return x.may_be_nan || y.may_be_nan; }

inline Integers op_not(Integers x) { return {1 - x.high, 1 - x.low}; }
inline Integers op_and(Integers x, Integers y) { return {x.low & y.low, x.high & y.high}; }
inline Integers op_or(Integers x, Integers y) { return {x.low | y.low, x.high | y.high}; }

template <class T>
Integers op_less(T x, T y) {
  return truth(x.high >= y.low || has_nan(x, y), x.low < y.high);
}
template <class T>
Integers op_less_equal(T x, T y) {
  return truth(x.high > y.low || has_nan(x, y), x.low <= y.high);
}
template <class T>
Integers op_greater(T x, T y) {
  return op_less(y, x);
}
template <class T>
Integers op_greater_equal(T x, T y) {
  return op_less_equal(y, x);
}
template <class T>
Integers op_equal(T x, T y) {
  return op_and(op_less_equal(x, y), op_less_equal(y, x));
}
template <class T>
Integers op_not_equal(T x, T y) {
  return op_not(op_equal(x, y));
}

inline Integers either(Integers x, Integers y) { return {min(x.low, y.low), max(x.high, y.high)}; }
inline Reals either(Reals x, Reals y) { return {fmin(x.low, y.low), fmax(x.high, y.high), has_nan(x, y)}; }

template <class T>
T op_where(Integers condition, T x, T y) {
  return condition.low == 1 ? x : condition.high == 0 ? y : either(x, y);
}

// Integers.

inline Integers op_add(Integers x, Integers y) {
  return image(x, y, [](Word a, Word b) -> Index { return a + b; });
}
inline Integers op_subtract(Integers x, Integers y) {
  return image(x, y, [](Word a, Word b) -> Index { return a - b; });
}
inline Integers op_multiply(Integers x, Integers y) {
  return image(x, y, [](Word a, Word b) -> Index { return a * b; });
}
inline Integers op_negate(Integers x) { return op_subtract(integer(0), x); }
inline Integers op_min(Integers x, Integers y) { return {min(x.low, y.low), min(x.high, y.high)}; }
inline Integers op_max(Integers x, Integers y) { return {max(x.low, y.low), max(x.high, y.high)}; }
inline Integers op_floor(Integers x) { return x; }
inline Integers op_int(Integers x) { return x; }

inline Integers op_floor_divide(Integers x, Integers y) {
  if (!y.is_known() && y.low <= 0 && 0 <= y.high) return any_integer();
  return image(x, y, [](Index a, Index b) -> Index {
    if (b == 0 || b == -1) return static_cast<Word>(a) * b;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
  });
}

inline Integers op_modulo(Integers x, Integers y) {
  if (!x.is_known() || !y.is_known() || y.low == 0) return either(integer(0), y);
  return op_subtract(x, op_multiply(op_floor_divide(x, y), y));
}

inline Integers op_power(Integers x, Integers exponent) {
  Integers result = integer(1);
  for (Index rest = exponent.low; rest > 0; rest /= 2, x = op_multiply(x, x)) {
    if (rest % 2 == 1) result = op_multiply(result, x);
  }
  return result;
}

// Floats.

inline Reals op_add(Reals x, Reals y) {
  return rounded(image(x, y, [](double a, double b) { return a + b; }));
}
inline Reals op_negate(Reals x) { return {-x.high, -x.low, x.may_be_nan}; }
inline Reals op_subtract(Reals x, Reals y) { return op_add(x, op_negate(y)); }
inline Reals op_multiply(Reals x, Reals y) {
  return rounded(image(x, y, [](double a, double b) { return a * b; }));
}
inline Reals op_min(Reals x, Reals y) {
  return image(x, y, [](double a, double b) { return a < b || isnan(a) ? a : b; });
}
inline Reals op_max(Reals x, Reals y) { return op_negate(op_min(op_negate(x), op_negate(y))); }
inline Reals op_floor(Reals x) { return {floor(x.low), floor(x.high), x.may_be_nan}; }

/// Rounds towards zero. It saturates, and NaN gives 0.
inline Index truncated(double x) {
  if (fabs(x) >= 0x1p63) return x < 0 ? any_integer().low : any_integer().high;
  return isnan(x) ? 0 : static_cast<Index>(x);
}

inline Integers op_int(Reals x) {
  const Integers ends = {truncated(x.low), truncated(x.high)};
  return x.may_be_nan ? either(ends, integer(0)) : ends;
}

/// Quotients and roots that are whole numbers are exact.
inline Reals exact_if_integer(Reals x) {
  return x.low == x.high && x.low == floor(x.low) ? rounded(x) : approximated(x);
}

inline Reals op_divide(Reals x, Reals y) {
  return exact_if_integer(image(x, y, [](double a, double b) { return a / b; }));
}

inline Reals op_floor_divide(Reals x, Reals y) {
  const bool may_be_infinite = isinf(x.low) || isinf(x.high) || isinf(y.low) || isinf(y.high);
  return y.holds(0) || may_be_infinite ? anything() : op_floor(op_divide(x, y));
}

inline Reals op_modulo(Reals x, Reals y) {
  const Reals quotient = op_floor_divide(x, y);
  if (quotient.low == quotient.high) return op_subtract(x, op_multiply(quotient, y));
  return quotient.may_be_nan ? anything() : either(real(0.0), y);
}

inline Reals op_power(Reals x, Reals y) {
  if (y.low != y.high && x.low < 0) return anything();
  Reals z = approximated(image(x, y, [](double a, double b) { return pow(a, b); }));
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

inline Reals op_exp(Reals x) {
  return approximated(image(x, [](double a) { return exp(a); }));
}
inline Reals op_log(Reals x) {
  return approximated(image(x, [](double a) { return log(a); }), true);
}
inline Reals op_sqrt(Reals x) {
  return exact_if_integer(image(x, [](double a) { return sqrt(a); }));
}
inline Reals op_rsqrt(Reals x) {
  return approximated(image(x, [](double a) { return 1 / sqrt(a); }));
}
inline Reals op_tanh(Reals x) {
  return approximated(image(x, [](double a) { return tanh(a); }));
}
inline Reals op_erf(Reals x) {
  return approximated(image(x, [](double a) { return erf(a); }));
}
inline Reals op_sigmoid(Reals x) {
  return approximated(image(x, [](double a) { return 1 / (1 + exp(-a)); }));
}

/// sin(pi * half_turns(x)), which peaks wherever half_turns is an odd multiple of a half.
inline Reals wave(Reals x, double phase) {
  if (!(fmax(-x.low, x.high) <= 1e8)) return {-1.001, 1.001, true};
  const Reals half_turns =
      loosened({x.low / 3.141592653589793 + phase, x.high / 3.141592653589793 + phase}, 0x1p-50, 0);
  Reals y = image(half_turns, [](double a) { return sinpi(a); });
  const double peak = ceil(half_turns.low - 0.5) + 0.5;
  y.include(sinpi(half_turns.nearest_to(peak)));
  y.include(sinpi(half_turns.nearest_to(peak + 1)));
  y.may_be_nan = x.may_be_nan;
  return approximated(y, true);
}
inline Reals op_sin(Reals x) { return wave(x, 0); }
inline Reals op_cos(Reals x) { return wave(x, 0.5); }

// Each of these has one minimum, whose place is given. Its gate may be flushed to zero while it is still normal.

inline Reals op_silu(Reals x) {
  const Reals y = image(x, [](double a) { return a / (1 + exp(-a)); }, -1.2784645427610738);
  return approximated(loosened(y, 0, kComputesInF64 ? 0x1p-1010 : 0x1p-118));
}

inline Reals op_gelu(Reals x) {
  return approximated(
      image(x, [](double a) { return a / 2 * erfc(-a * 0.7071067811865476); }, -0.7517915246935645), true);
}

/// cuBLASLt takes the hardware's tanh, whose error a 16-bit output hides.
inline Reals op_gelu_tanh(Reals x) {
  const auto f = [](double a) { return a / (1 + exp(-1.5957691216057308 * (a + 0.044715 * a * a * a))); };
  const double hardware_error = kHasShortOutput ? 0x1p-10 * fmin(fmax(-x.low, x.high), 8.0) : 0;
  return approximated(loosened(image(x, f, -0.7524614220710163), 0, hardware_error), true);
}

/// What an epilogue can ask about one element.
struct OutputElement {
  const BoundsArguments& args;
  MatrixIndex place;
  Index slot;

  Reals real_acc() const { return real_sum(args.acc[slot]); }
  Reals real_acc2() const { return real_sum(args.acc2[slot]); }
  Integers integer_acc() const { return integer_sum(args.acc[slot]); }
  Integers integer_acc2() const { return integer_sum(args.acc2[slot]); }

  Reals real_sum(double sum) const {
    constexpr double kMayOverflow = 1e30, kMayUnderflow = 0x1p-110;
    if (args.slack != nullptr && !(args.slack[slot] < kMayOverflow)) return anything();
    const auto [share, typical_size] = args.error_of_batch != nullptr ? args.error_of_batch[place.batch] : args.error;
    const double error = args.slack != nullptr ? args.slack[slot] + kMayUnderflow : share * (typical_size + fabs(sum));
    return error == 0 || isnan(sum) ? real(sum) : rounded({sum - error, sum + error, false});
  }
  Integers integer_sum(double sum) const {
    const double slack = args.slack != nullptr ? args.slack[slot] : 0;
    const int low = static_cast<Index>(sum - slack), high = static_cast<Index>(sum + slack);
    return low <= high ? Integers{low, high} : any_integer();
  }
  Reals real_operand(int index) const { return real(load(args.operands[index], place)); }
  Integers integer_operand(int index) const {
    return integer(load_integer(args.operands[index], args.operands[index].offset_of(place)));
  }
  Reals scalar(int index) const { return real(args.scalars[index]); }
  Integers coordinate(int axis) const { return integer(args.coordinates[axis].offset_of(place)); }
};

inline Bounds<double> stored(Type type, Integers x) { return {round_to(type, x.low), round_to(type, x.high)}; }

inline Bounds<double> stored(Type type, Reals x) {
  const double low = round_to(type, x.low), high = round_to(type, x.high);
  if (!x.may_be_nan) return {low, high};
  return type >= Type::kI8 ? Bounds<double>{fmin(low, 0.0), fmax(high, 0.0)} : Bounds<double>{not_a_number(), high};
}

template <class Epilogue>
void write_bounds(const BoundsArguments& args, Epilogue epilogue) {
  for_own_elements(args.coverage, [&](MatrixIndex place, Index slot) {
    const Bounds<double> bounds = stored(args.output_type, epilogue(OutputElement{args, place, slot}));
    if (needs_wide_bounds(args.output_type)) {
      static_cast<Bounds<double>*>(args.bounds)[slot] = bounds;
    } else {
      static_cast<Bounds<float>*>(args.bounds)[slot] = {static_cast<float>(bounds.low),
                                                        static_cast<float>(bounds.high)};
    }
  });
}

}  // namespace warptune::reference
