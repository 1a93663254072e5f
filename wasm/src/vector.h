// This and packed.h alone know the instruction set. Without SIMD, a vector has a single lane.
//
// Operators, `?:` included, work lane by lane, and a scalar stands for a vector of copies of it.
// A load may run past the end of a tensor, as the host keeps memory there; a store may not.
#pragma once

#include "base.h"

#ifdef __wasm_simd128__
#define LANES 4
typedef float Floats __attribute__((ext_vector_type(LANES), aligned(4)));
typedef i32 Ints __attribute__((ext_vector_type(LANES), aligned(4)));
#define LANE_NUMBERS ((Ints){0, 1, 2, 3})
#define WASM_TYPE "v128"
#define WASM_ZERO "i32.const 0\n i32x4.splat"  // a quarter the size of a constant

INLINE Floats at_least(Floats x, Floats low) {
  return __builtin_wasm_pmax_f32x4(x, low);
}

INLINE Floats at_most(Floats x, Floats high) {
  return __builtin_wasm_pmin_f32x4(x, high);
}

INLINE Floats to_floats(Ints x) {
  return __builtin_convertvector(x, Floats);
}

INLINE float sum_lanes(Floats x) {
  return (x[0] + x[2]) + (x[1] + x[3]);
}

INLINE float max_lanes(Floats x) {
  x = at_least(x, x.zwxy);
  return at_least(x, x.yxwz)[0];
}

INLINE Ints larger(Ints a, Ints b) {
  return __builtin_elementwise_max(a, b);
}

INLINE i32 largest_lane(Ints x) {
  x = larger(x, x.zwxy);
  return larger(x, x.yxwz)[0];
}

INLINE void transpose(Floats rows[LANES]) {
  Floats low01 = __builtin_shufflevector(rows[0], rows[1], 0, 4, 1, 5);
  Floats low23 = __builtin_shufflevector(rows[2], rows[3], 0, 4, 1, 5);
  Floats high01 = __builtin_shufflevector(rows[0], rows[1], 2, 6, 3, 7);
  Floats high23 = __builtin_shufflevector(rows[2], rows[3], 2, 6, 3, 7);
  rows[0] = __builtin_shufflevector(low01, low23, 0, 1, 4, 5);
  rows[1] = __builtin_shufflevector(low01, low23, 2, 3, 6, 7);
  rows[2] = __builtin_shufflevector(high01, high23, 0, 1, 4, 5);
  rows[3] = __builtin_shufflevector(high01, high23, 2, 3, 6, 7);
}
#else
#define LANES 1
typedef float Floats;
typedef i32 Ints;
#define LANE_NUMBERS 0
#define WASM_TYPE "f32"
#define WASM_ZERO "f32.const 0.0"

INLINE Floats at_least(Floats x, Floats low) {
  return x < low ? low : x;
}

INLINE Floats at_most(Floats x, Floats high) {
  return high < x ? high : x;
}

INLINE Floats to_floats(Ints x) {
  return (float)x;
}

INLINE float sum_lanes(Floats x) {
  return x;
}

INLINE float max_lanes(Floats x) {
  return x;
}

INLINE Ints larger(Ints a, Ints b) {
  return MAX(a, b);
}

INLINE i32 largest_lane(Ints x) {
  return x;
}

INLINE void transpose(Floats[LANES]) {}
#endif

// On x86 the result takes the register of `a`, so pass first the factor that is not needed again.
INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#ifdef __wasm_relaxed_simd__
  return __builtin_wasm_relaxed_madd_f32x4(a, b, c);
#else
  return a * b + c;
#endif
}

// Gives `x`, computed at this point of the program. Cranelift delays arithmetic until a store or a
// branch needs it, which leaves every loaded value of a loop live at once and spills them. Here a
// branch needs it; that branch is always taken, and leaves no instruction behind.
INLINE Floats now(Floats x) {
  __asm__ volatile("block " WASM_TYPE "\n local.get %1\n i32.const 1\n br_if 0\n drop\n" WASM_ZERO
                   "\n end_block\n local.set %0"
                   : "=r"(x)
                   : "r"(x));
  return x;
}

enum { ZERO_COUNT = 640 };
extern const float zeros[ZERO_COUNT];  // stands in for padding

// Gives `x`, in a way that an engine cannot tell is constant. V8 rebuilds a vector constant at each
// use, in four instructions; one that comes from memory is made once, ahead of the loop.
INLINE Ints hoisted_ints(i32 x) {
  return LANES > 1 ? *(const Ints *)zeros | x : x;
}

INLINE Floats hoisted(float x) {
  return BIT_CAST(Floats, hoisted_ints(BIT_CAST(i32, x)));
}

INLINE Ints ints_now(Ints x) {
  return BIT_CAST(Ints, now(BIT_CAST(Floats, x)));
}

INLINE Floats magnitude(Floats x) {
  return __builtin_elementwise_abs(x);
}

// Keeps NaN, as `at_least` and `at_most` do for their first argument.
INLINE Floats clamp(Floats x, Floats low, Floats high) {
  return at_most(at_least(x, low), high);
}

INLINE Floats load(const float *from) {
  return *(const Floats *)from;
}

INLINE void store(float *to, Floats x) {
  *(Floats *)to = x;
}

// Loads and spreads in one instruction, which takes three if the load comes early.
INLINE Floats load_copies(const void *from) {
  return now(*(const float *)from);
}

INLINE Ints load_ints(const void *from) {
  Ints x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}

INLINE void store_ints(void *to, Ints x) {
  __builtin_memcpy(to, &x, sizeof x);
}

// Stores the first `count` lanes, or all if there are no more than that.
INLINE void store_first(float *to, Floats x, u32 count) {
  x = now(x);  // or each branch gets its own copy of the arithmetic
  if (count >= LANES) return store(to, x);
  UNROLLED
  for (u32 lane = 0; lane < LANES - 1; lane++) {
    if (lane < count) to[lane] = ((const float *)&x)[lane];
  }
}

// `x` in the first `count` lanes, and `filler` in the rest.
INLINE Floats keep_first(Floats x, u32 count, Floats filler) {
  return LANE_NUMBERS < (i32)count ? x : filler;
}

// The largest magnitude among whole vectors, or NaN if there is one: their bits order them so.
INLINE float peak(const float *from, u32 count) {
  Ints bits = 0;
  ROLLED
  for (u32 i = 0; i < count; i += LANES)
    bits = larger(bits, load_ints(from + i) & hoisted_ints(INT32_MAX));
  return BIT_CAST(float, largest_lane(bits));
}
