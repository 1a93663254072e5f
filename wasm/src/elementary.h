// Elementary functions in float32, each within a few ULP over its whole range.
#pragma once

#include "vector.h"

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

// The polynomial with these coefficients, the constant first.
#define POLYNOMIAL(x, ...) \
  horner(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

// ln 2 in two parts, the first so short that its product with an exponent is exact.
static const float LN2_HIGH = 0x1.62e4p-1f, LN2_LOW = 0x1.7f7d1cp-20f;

INLINE Floats horner(Floats x, const float *coefficients, u32 count) {
  Floats sum = coefficients[count - 1];
  UNROLLED
  for (u32 i = 2; i <= count; i++) sum = multiply_add(sum, x, coefficients[count - i]);
  return sum;
}

INLINE Floats magnitude(Floats x) {
  return __builtin_elementwise_abs(x);
}

INLINE Floats power_of_two(Ints exponent) {
  return BIT_CAST(Floats, (exponent + 127) << 23);
}

// e^x as 2^exponent * (1 + fraction).
typedef struct {
  Ints exponent;
  Floats fraction;
} Exponential;

// Of `x + low_part`, where `low_part` is tiny and holds digits that `x` has no room for.
INLINE Exponential split_exp(Floats x, Floats low_part) {
  const Floats rounder = 0x1.8p23f;  // adding this leaves the nearest integer in the low bits
  Floats rounded = multiply_add(x, 0x1.715476p0f, rounder);
  Floats n = rounded - rounder;
  Floats r = multiply_add(n, -LN2_HIGH, x) + multiply_add(n, -LN2_LOW, low_part);
  Floats curve =
      POLYNOMIAL(r, 0.49999997f, 0.166665435f, 0.0416672006f, 0.00836653821f, 0.00138825155f);
  return (Exponential){BIT_CAST(Ints, rounded) - BIT_CAST(Ints, rounder),
                       multiply_add(curve, r * r, r)};
}

// `factor * e` for e <= 1, scaled in two steps so that subnormal results are rounded once.
INLINE Floats times_small_exp(Floats factor, Exponential e) {
  return multiply_add(e.fraction, factor, factor) * power_of_two(e.exponent + 64) * 0x1p-64f;
}

INLINE Floats exp_of_nonpositive(Floats x) {
  return times_small_exp(1.0f, split_exp(at_least(x, -105.0f), -0.0f));
}

INLINE Floats vector_exp(Floats x) {
  Exponential e = split_exp(clamp(x, -105.0f, 89.0f), -0.0f);
  Ints half = e.exponent >> 1;  // the whole power may be out of range
  return (1.0f + e.fraction) * power_of_two(half) * power_of_two(e.exponent - half);
}

INLINE Floats vector_expm1(Floats x) {
  Exponential e = split_exp(clamp(x, -20.0f, 89.0f), -0.0f);
  Floats half_power = power_of_two(e.exponent - 1);
  Floats result = 2.0f * multiply_add(e.fraction, half_power, half_power - 0.5f);
  return magnitude(x) < 0x1p-25f ? x : result;
}

INLINE Floats vector_tanh(Floats x) {
  Floats grown = vector_expm1(2.0f * at_most(magnitude(x), 10.0f));
  return __builtin_elementwise_copysign(grown / (grown + 2.0f), x);
}

INLINE Floats vector_sigmoid(Floats x) {
  Floats small = exp_of_nonpositive(-magnitude(x));
  return (x < 0.0f ? small : 1.0f) / (1.0f + small);
}

INLINE Floats vector_log(Floats x) {
  const i32 root_half = 0x3f3504f3;
  Ints is_subnormal = x < 0x1p-126f;
  Ints bits = BIT_CAST(Ints, is_subnormal ? x * 0x1p23f : x) - root_half;
  Floats exponent = to_floats(bits >> 23) - (is_subnormal ? (Floats)23.0f : 0.0f);
  Floats f = BIT_CAST(Floats, (bits & 0x7fffff) + root_half) - 1.0f;
  // log(1 + f) = 2 atanh(s), arranged so that its leading term is exact.
  Floats s = f / (2.0f + f), square = s * s;
  Floats rest = square * POLYNOMIAL(square, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
  Floats result =
      multiply_add(exponent, LN2_HIGH, f + multiply_add(s, rest - f, exponent * LN2_LOW));
  Floats special = x == 0.0f ? -INFINITY : x < 0.0f ? NAN : x;
  return ((x > 0.0f) & (x < INFINITY)) ? result : special;
}

INLINE Floats vector_log1p(Floats x) {
  Floats sum = 1.0f + x;
  Floats lost = (x - (sum - 1.0f)) / sum;
  return vector_log(sum) + (lost == lost ? lost : 0.0f);
}

// `factor` times the chance that a standard normal variable exceeds `a`, for 0 <= a <= 14.5.
INLINE Floats times_normal_tail(Floats factor, Floats a) {
  Floats t = 1.0f / multiply_add(a, 0.3125f, 1.0f);
  Floats ratio = POLYNOMIAL(t, 0.124662347f, 0.124903299f, 0.109672695f, 0.105401114f,
                            -0.00452157296f, 0.140356258f, -0.135802105f, 0.0353280567f);
  Floats high = BIT_CAST(Floats, BIT_CAST(Ints, a) & ~0xfff);  // short enough to square exactly
  Exponential bell = split_exp(-0.5f * high * high, -0.5f * (a - high) * (a + high));
  return times_small_exp(factor * t * ratio, bell);
}

INLINE Floats vector_gelu(Floats x) {
  Floats a = at_most(magnitude(x), 14.5f);  // the tail is zero by then
  return multiply_add(x > 0.0f ? (Floats)1.0f : 0.0f, x, times_normal_tail(-a, a));
}

INLINE Floats vector_erf(Floats x) {
  Floats near = x * POLYNOMIAL(x * x, 1.12837911f, -0.376125515f, 0.112824559f, -0.026791485f,
                               0.00503220921f, -0.000620338542f);
  Floats far = 1.0f - times_normal_tail(2.0f, 0x1.6a09e6p0f * at_most(magnitude(x), 5.0f));
  return magnitude(x) < 0.875f ? near : __builtin_elementwise_copysign(far, x);
}

// These need more digits than float32 has, and work on one double at a time.
float scalar_sin(float x);
float scalar_cos(float x);
float scalar_tan(float x);
float scalar_pow(float x, float y);
