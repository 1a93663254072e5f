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

static const float ROUNDER = 0x1.8p23f;  // adding this leaves the nearest integer in the low bits

INLINE Floats horner(Floats x, const float *coefficients, u32 count) {
  Floats sum = hoisted(coefficients[count - 1]);
  UNROLLED
  for (u32 i = 2; i <= count; i++) sum = multiply_add(sum, x, hoisted(coefficients[count - i]));
  return sum;
}

INLINE Floats magnitude(Floats x) {
  return __builtin_elementwise_abs(x);
}

INLINE Floats power_of_two(Ints exponent) {
  return BIT_CAST(Floats, (exponent + hoisted_ints(127)) << 23);
}

// e^x as 2^exponent * (1 + fraction).
typedef struct {
  Ints exponent;
  Floats fraction;
} Exponential;

// Of `x + low_part`, where `low_part` is tiny and holds digits that `x` has no room for.
INLINE Exponential split_exp(Floats x, Floats low_part) {
  Floats rounder = hoisted(ROUNDER), rounded = multiply_add(x, hoisted(0x1.715476p0f), rounder);
  Floats n = rounded - rounder;
  Floats r = multiply_add(n, hoisted(-LN2_HIGH), x) + multiply_add(n, hoisted(-LN2_LOW), low_part);
  Floats curve =
      POLYNOMIAL(r, 0.49999997f, 0.166665435f, 0.0416672006f, 0.00836653821f, 0.00138825155f);
  return (Exponential){BIT_CAST(Ints, rounded) - BIT_CAST(Ints, rounder),
                       multiply_add(curve, r * r, r)};
}

// `factor * e` for e <= 1, scaled in two steps so that subnormal results are rounded once.
INLINE Floats times_small_exp(Floats factor, Exponential e) {
  return multiply_add(e.fraction, factor, factor) * power_of_two(e.exponent + hoisted_ints(64)) *
         hoisted(0x1p-64f);
}

INLINE Floats exp_of_nonpositive(Floats x) {
  return times_small_exp(hoisted(1), split_exp(at_least(x, hoisted(-105)), hoisted(-0.0f)));
}

// Quicker, as it gives 0 for what would be subnormal.
INLINE Floats flushed_exp_of_nonpositive(Floats x) {
  Exponential e = split_exp(at_least(x, hoisted(-88)), hoisted(-0.0f));
  Floats power = power_of_two(e.exponent);
  return multiply_add(e.fraction, power, power);
}

INLINE Floats vector_exp(Floats x) {
  Exponential e = split_exp(clamp(x, hoisted(-105), hoisted(89)), hoisted(-0.0f));
  Ints half = e.exponent >> 1;  // the whole power may be out of range
  return (hoisted(1) + e.fraction) * power_of_two(half) * power_of_two(e.exponent - half);
}

INLINE Floats vector_expm1(Floats x) {
  Exponential e = split_exp(clamp(x, hoisted(-20), hoisted(89)), hoisted(-0.0f));
  Floats half_power = power_of_two(e.exponent - 1);
  Floats result = 2.0f * multiply_add(e.fraction, half_power, half_power - hoisted(0.5f));
  return magnitude(x) < hoisted(0x1p-25f) ? x : result;
}

INLINE Floats vector_tanh(Floats x) {
  Floats grown = vector_expm1(2.0f * at_most(magnitude(x), hoisted(10)));
  return __builtin_elementwise_copysign(grown / (grown + hoisted(2)), x);
}

INLINE Floats vector_sigmoid(Floats x) {
  Floats small = exp_of_nonpositive(-magnitude(x));
  return (x < 0.0f ? small : hoisted(1)) / (hoisted(1) + small);
}

INLINE Floats vector_silu(Floats x) {
  return x * vector_sigmoid(x);
}

INLINE Floats vector_hard_swish(Floats x) {
  return x * (clamp(x + hoisted(3), 0.0f, hoisted(6)) / hoisted(6));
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
  Floats t = hoisted(1) / multiply_add(a, hoisted(0.3125f), hoisted(1));
  Floats ratio = POLYNOMIAL(t, 0.124662347f, 0.124903299f, 0.109672695f, 0.105401114f,
                            -0.00452157296f, 0.140356258f, -0.135802105f, 0.0353280567f);
  Floats high =
      BIT_CAST(Floats, BIT_CAST(Ints, a) & hoisted_ints(~0xfff));  // short enough to square exactly
  Exponential bell =
      split_exp(hoisted(-0.5f) * high * high, hoisted(-0.5f) * (a - high) * (a + high));
  return times_small_exp(factor * t * ratio, bell);
}

INLINE Floats vector_gelu(Floats x) {
  Floats a = at_most(magnitude(x), hoisted(14.5f));  // the tail is zero by then
  return multiply_add(x > 0.0f ? hoisted(1) : 0.0f, x, times_normal_tail(-a, a));
}

INLINE Floats vector_erf(Floats x) {
  Floats near = x * POLYNOMIAL(x * x, 1.12837911f, -0.376125515f, 0.112824559f, -0.026791485f,
                               0.00503220921f, -0.000620338542f);
  Floats far = hoisted(1) -
               times_normal_tail(2.0f, hoisted(0x1.6a09e6p0f) * at_most(magnitude(x), hoisted(5)));
  return magnitude(x) < hoisted(0.875f) ? near : __builtin_elementwise_copysign(far, x);
}

// These need more digits than float32 has, and work on doubles.
void sines(float *to, const float *from, u32 count, u32 quadrant);  // cosines from quadrant 1
float scalar_tan(float x);
float scalar_pow(float x, float y);
