// Elementary functions in float32, each within a few ULP over its whole range.
#pragma once

#include "bundle.h"

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

// The polynomial with these coefficients, the constant first.
#define POLYNOMIAL(x, ...)                                        \
  ({                                                              \
    static const volatile float coefficients[] = {__VA_ARGS__};   \
    horner(x, coefficients, sizeof coefficients / sizeof(float)); \
  })

// ln 2 in two parts, the first so short that its product with an exponent is exact.
static constexpr float LN2_HIGH = 0x1.62e4p-1f, LN2_LOW = 0x1.7f7d1cp-20f;
static constexpr float LOG2_E = 0x1.715476p0f;

static constexpr float ROUNDER =
    0x1.8p23f;  // adding this leaves the nearest integer in the low bits

OVERLOADED Bundle magnitude(Bundle x) {
  return BIT_CAST(Bundle, BIT_CAST(IntBundle, x) & int_constant(INT32_MAX));
}

// `size` is not negative.
INLINE Bundle with_sign(Bundle size, Bundle x) {
  return BIT_CAST(Bundle,
                  BIT_CAST(IntBundle, size) | (BIT_CAST(IntBundle, x) & int_constant(INT32_MIN)));
}

// 0 for a negative sign and otherwise 1. Without SIMD, a comparison would be a branch.
INLINE Bundle unit_step(Bundle x) {
  return BIT_CAST(Bundle, ~(BIT_CAST(IntBundle, x) >> 31) & BIT_CAST(IntBundle, constant(1)));
}

INLINE Bundle horner(Bundle x, const volatile float *coefficients, u32 count) {
  Bundle sum = fetch(coefficients + count - 1);
  UNROLLED
  for (u32 i = 2; i <= count; i++) sum = multiply_add(sum, x, fetch(coefficients + count - i));
  return sum;
}

// Of an integer in the low bits of `rounded`, to which the exponent's bias of 127 has been added.
INLINE Bundle power_of_two(Bundle rounded) {
  return BIT_CAST(Bundle, BIT_CAST(IntBundle, rounded) << 23);
}

// e^x as 2^n * (1 + fraction), where `rounded` is n plus the rounder.
typedef struct {
  Bundle rounded, fraction;
} Exponential;

// Of `x + low_part`, where `low_part` is tiny and holds digits that `x` has no room for.
INLINE Exponential split_exp(Bundle x, Bundle low_part, Bundle rounder) {
  Bundle rounded = multiply_add(x, constant(LOG2_E), rounder), n = in_step(rounded - rounder);
  x = multiply_add(n, constant(-LN2_HIGH), x);
  Bundle r = in_step(x + multiply_add(n, constant(-LN2_LOW), low_part));
  Bundle curve =
      POLYNOMIAL(r, 0.49999997f, 0.166665435f, 0.0416672006f, 0.00836653821f, 0.00138825155f);
  return (Exponential){rounded, multiply_add(curve, r * r, r)};
}

// `factor * e^(x + low_part)` for -105.5 <= x <= 0, scaled in two steps so that subnormal results
// are rounded once.
INLINE Bundle times_small_exp(Bundle factor, Bundle x, Bundle low_part) {
  Exponential e = split_exp(x, low_part, constant(ROUNDER + 127 + 64));
  return multiply_add(e.fraction, factor, factor) * power_of_two(e.rounded) * constant(0x1p-64f);
}

INLINE Bundle exp_of_nonpositive(Bundle x) {
  x = at_least(x, constant(-105));
  return times_small_exp(constant(1), x, constant(-0.0f));
}

// For weights whose largest is 1. It is quicker, as it gives 0 for what would be subnormal, and
// its error grows by a quarter of an ULP for each unit that `x` is below 0.
INLINE Bundle flushed_exp_of_nonpositive(Bundle x) {
  x = at_least(x, constant(-88));
  Bundle log2_e = constant(LOG2_E), rounder = constant(ROUNDER + 127);
  Bundle rounded = multiply_add(x, log2_e, rounder);
  Bundle fraction = multiply_add(x, log2_e, rounder - rounded);
  return power_of_two(rounded) * POLYNOMIAL(fraction, 1, 0.693147004f, 0.240222424f, 0.0555073358f,
                                            0.00967151299f, 0.00132647273f);
}

INLINE Bundle vector_exp(Bundle x) {
  x = clamp(x, constant(-105), constant(89));
  Exponential e = split_exp(x, constant(-0.0f), constant(ROUNDER + 2 * 127));
  IntBundle whole = BIT_CAST(IntBundle, e.rounded), half = whole >> 1;  // 2^n may be out of range
  return (constant(1) + e.fraction) * power_of_two(BIT_CAST(Bundle, half)) *
         power_of_two(BIT_CAST(Bundle, whole - half));
}

INLINE Bundle vector_expm1(Bundle x) {
  Bundle bounded = clamp(x, constant(-20), constant(89));
  Exponential e = split_exp(bounded, constant(-0.0f), constant(ROUNDER + 127 - 1));
  Bundle half_power = power_of_two(e.rounded);
  Bundle half = multiply_add(e.fraction, half_power, half_power - constant(0.5f));
  return magnitude(x) < constant(0x1p-25f) ? x : half + half;
}

INLINE Bundle vector_tanh(Bundle x) {
  Bundle size = at_most(magnitude(x), constant(10)), grown = vector_expm1(size + size);
  return with_sign(grown / (grown + constant(2)), x);
}

INLINE Bundle vector_sigmoid(Bundle x) {
  Bundle small = in_step(exp_of_nonpositive(0.0f - magnitude(x)));
  return at_least(small, unit_step(x)) / (constant(1) + small);
}

INLINE Bundle vector_silu(Bundle x) {
  return x * vector_sigmoid(x);
}

INLINE Bundle vector_hard_swish(Bundle x) {
  Bundle six = constant(6);
  return x * (clamp(x + constant(3), 0.0f, six) / six);
}

INLINE Bundle vector_log(Bundle x) {
  // x = (1 + f) * 2^exponent, with 1 + f from the root of a half to the root of 2.
  IntBundle root_half = int_constant(0x3f3504f3), is_subnormal = x < constant(0x1p-126f);
  IntBundle bits =
      BIT_CAST(IntBundle, in_step(is_subnormal ? x * constant(0x1p23f) : x)) - root_half;
  IntBundle whole = (bits >> 23) - (is_subnormal & int_constant(23));
  Bundle exponent = in_step(__builtin_convertvector(whole, Bundle));
  Bundle f = in_step(BIT_CAST(Bundle, (bits & int_constant(0x7fffff)) + root_half) - constant(1));
  // log(1 + f) = 2 atanh(s), arranged so that its leading term is exact.
  Bundle s = in_step(f / (constant(2) + f)), square = in_step(s * s);
  Bundle rest = in_step(square * POLYNOMIAL(square, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9) - f);
  rest = multiply_add(s, rest, exponent * constant(LN2_LOW));
  Bundle result = multiply_add(exponent, constant(LN2_HIGH), f + rest);
  result = in_step(x < constant(INFINITY) ? result : x);
  result = in_step(x < 0.0f ? constant(NAN) : result);
  return x == 0.0f ? constant(-INFINITY) : result;
}

INLINE Bundle vector_log1p(Bundle x) {
  Bundle one = constant(1), sum = one + x, lost = (x - (sum - one)) / sum;
  lost = in_step(lost == lost ? lost : 0.0f);
  return vector_log(sum) + lost;
}

// `factor` times the chance that a standard normal variable exceeds `a`, for 0 <= a <= 14.5.
INLINE Bundle times_normal_tail(Bundle factor, Bundle a) {
  Bundle one = constant(1), t = in_step(one / multiply_add(a, constant(0.3125f), one));
  Bundle ratio = POLYNOMIAL(t, 0.124662347f, 0.124903299f, 0.109672695f, 0.105401114f,
                            -0.00452157296f, 0.140356258f, -0.135802105f, 0.0353280567f);
  factor = in_step(factor * t * ratio);
  // Short enough to square exactly.
  Bundle high = BIT_CAST(Bundle, BIT_CAST(IntBundle, a) & int_constant(~0xfff));
  Bundle minus_half = constant(-0.5f), low_part = in_step(minus_half * (a - high) * (a + high));
  return times_small_exp(factor, in_step(minus_half * high * high), low_part);
}

INLINE Bundle vector_gelu(Bundle x) {
  Bundle a = at_most(magnitude(x), constant(14.5f));  // the tail is zero by then
  Bundle tail = in_step(times_normal_tail(a, a));
  return unit_step(x) * x - tail;
}

// For a result in float16, to a twentieth of its ULP, at half the work.
INLINE Bundle vector_half_gelu(Bundle x) {
  Bundle a = at_most(magnitude(x), constant(8));
  Bundle log_tail = POLYNOMIAL(a, -0.693152726f, -0.797831893f, -0.318289429f, -0.0367554389f,
                               0.00549711613f, -0.000517043285f, 2.2351076e-05f);
  Bundle tail = in_step(a * flushed_exp_of_nonpositive(log_tail));
  return unit_step(x) * x - tail;
}

INLINE Bundle vector_erf(Bundle x) {
  Bundle a = in_step(at_most(magnitude(x), constant(5)) * constant(0x1.6a09e6p0f));
  Bundle far = in_step(times_normal_tail(constant(2), a));
  far = in_step(with_sign(constant(1) - far, x));
  Bundle near = x * POLYNOMIAL(x * x, 1.12837911f, -0.376125515f, 0.112824559f, -0.026791485f,
                               0.00503220921f, -0.000620338542f);
  return magnitude(x) < constant(0.875f) ? near : far;
}

// These need more digits than float32 has, and work on doubles.
void sines(float *to, const float *from, u32 count, u32 quadrant);  // cosines from quadrant 1
float scalar_tan(float x);
float scalar_pow(float x, float y);
