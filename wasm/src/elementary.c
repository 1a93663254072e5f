// Trigonometry and powers, worked in double precision and rounded once.
#include "elementary.h"

static const double HALF_PI = 0x1.921fb54442d18p0, LN2 = 0x1.62e42fefa39efp-1;
static const float HUGE_ANGLE = 0x1p20f;

// x = quadrant * pi / 2 + rest, modulo a whole turn, with |rest| <= pi / 4.
typedef struct {
  u32 quadrant;
  double rest;
} Angle;

// Multiplies by just those 96 bits of 2 / pi that decide the product modulo 4. For a huge x.
static Angle reduce_huge(float x) {
  static const u32 two_over_pi[] = {0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                    0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
  u32 bits = BIT_CAST(u32, x);
  u64 mantissa = (bits & 0x7fffff) | 0x800000;
  u32 first_bit = (bits >> 23) - 120;
  u64 parts[3];
  for (u32 i = 0; i < 3; i++) {
    const u32 *words = two_over_pi + first_bit / 32 + i;
    parts[i] = mantissa * (u32)(((u64)words[0] << 32 | words[1]) >> (32 - first_bit % 32));
  }
  u64 quarters = (parts[0] << 32) + parts[1] + (parts[2] >> 32);  // 62 bits after the point
  return (Angle){(quarters + (1ull << 61)) >> 62, (i64)(quarters << 2) * 0x1p-64 * HALF_PI};
}

INLINE Angle reduce(float x) {
  float size = __builtin_fabsf(x);
  if (size < HUGE_ANGLE) {
    double n = __builtin_rint(size * (1 / HALF_PI));
    return (Angle){(i32)n, size - n * 0x1.921fb544p0 - n * 0x1.0b4611a626331p-34};
  }
  return size < INFINITY ? reduce_huge(size) : (Angle){0, NAN};
}

// The sum of x^i / (first + step * i)! for i below `count`.
INLINE double taylor(double x, u32 first, u32 step, u32 count) {
  static const double factorials[] = {
      1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880, 3628800, 39916800, 479001600, 6227020800};
  double sum = 1 / factorials[first + step * (count - 1)];
  UNROLLED
  for (u32 i = 2; i <= count; i++) sum = sum * x + 1 / factorials[first + step * (count - i)];
  return sum;
}

INLINE double sine(u32 quadrant, double rest) {
  double square = -rest * rest;
  double value = quadrant & 1 ? taylor(square, 0, 2, 6) : rest * taylor(square, 1, 2, 6);
  return quadrant & 2 ? -value : value;
}

// With no branch, so that it vectorizes. A huge angle is left as it is for a second pass.
void sines(float *to, const float *from, u32 count, u32 quadrant) {
  double shift = 0.5 * quadrant;
  u32 sign_of_x = quadrant ? 0 : 1u << 31, has_huge = 0;
  VECTORIZED
  for (u32 i = 0; i < count; i++) {
    float x = from[i], size = __builtin_fabsf(x);
    float half_turns = __builtin_rint(size * (0.5 / HALF_PI) + shift);
    double n = half_turns - shift, rest = size - n * 0x1.921fb544p1 - n * 0x1.0b4611a626331p-33;
    float value = rest * taylor(-rest * rest, 1, 2, 7);
    u32 sign = BIT_CAST(u32, half_turns + ROUNDER) << 31 ^ (BIT_CAST(u32, x) & sign_of_x);
    to[i] = size < HUGE_ANGLE ? BIT_CAST(float, BIT_CAST(u32, value) ^ sign) : x;
    has_huge |= size >= HUGE_ANGLE;
  }
  ROLLED
  for (u32 i = 0; has_huge && i < count; i++) {
    if (!(__builtin_fabsf(to[i]) >= HUGE_ANGLE)) continue;
    Angle angle = reduce(to[i]);
    to[i] = (quadrant || to[i] > 0 ? 1 : -1) * sine(angle.quadrant + quadrant, angle.rest);
  }
}

float scalar_tan(float x) {
  Angle angle = reduce(x);
  double tangent = sine(angle.quadrant, angle.rest) / sine(angle.quadrant + 1, angle.rest);
  return __builtin_copysignf(1, x) * tangent;
}

static double binary_log(double x) {
  if (x == 0) return -INFINITY;
  if (!(x < INFINITY)) return x;
  const i64 root_half = 0x3fe6a09e667f3bcd;
  i64 bits = BIT_CAST(i64, x) - root_half;
  double mantissa = BIT_CAST(double, (bits & 0xfffffffffffff) + root_half);
  double s = (mantissa - 1) / (mantissa + 1), atanh_over_s = 0;
  UNROLLED
  for (i32 power = 15; power > 0; power -= 2) atanh_over_s = atanh_over_s * (s * s) + 1.0 / power;
  return (i32)(bits >> 52) + 2 / LN2 * s * atanh_over_s;
}

static double binary_exp(double x) {
  if (x < -200) return 0;
  if (!(x < 200)) return x * INFINITY;
  double n = __builtin_rint(x);
  return taylor((x - n) * LN2, 0, 1, 11) * BIT_CAST(double, ((i64)n + 1023) << 52);
}

float scalar_pow(float x, float y) {
  if (x == 1 || y == 0 || (x == -1 && __builtin_isinf(y))) return 1;
  bool is_whole = __builtin_truncf(y) == y;
  bool is_odd = is_whole && __builtin_truncf(y / 2) != y / 2;
  if (x < 0 && x > -INFINITY && !is_whole) return NAN;
  float size = binary_exp(y * binary_log(__builtin_fabsf(x)));
  return is_odd ? __builtin_copysignf(size, x) : size;
}
