// Integers packed within the lanes of a vector: a pair of 16 bits, or four bytes, lowest first.
//
// Every function gives the same integers on every binary and every processor.
#pragma once

#include "vector.h"

enum { VECTOR_BYTES = 4 * LANES };

#ifdef __wasm_simd128__
#include <wasm_simd128.h>

#define INTRINSIC(name, a, b) ((Ints)wasm_##name((v128_t)(a), (v128_t)(b)))

// One element a lane.
INLINE Ints load_signed_bytes(const i8 *from) {
  return (Ints)wasm_i32x4_extend_low_i16x8(wasm_i16x8_load8x8(from));
}

INLINE Ints load_halves(const u16 *from) {
  return (Ints)wasm_u32x4_load16x4(from);
}

// Bytes 1 and 3 of each lane, as an unsigned pair.
INLINE Ints odd_bytes(Ints x) {
  return (Ints)wasm_u16x8_shr((v128_t)x, 8);
}

INLINE Ints add_pairs(Ints a, Ints b) {
  return INTRINSIC(i16x8_add, a, b);
}

INLINE Ints subtract_pairs(Ints a, Ints b) {
  return INTRINSIC(i16x8_sub, a, b);
}

INLINE Ints least_pairs(Ints a, Ints b) {
  return INTRINSIC(u16x8_min, a, b);
}

INLINE bool are_pairs_nonzero(Ints x) {
  return wasm_i16x8_all_true((v128_t)x);
}

INLINE Ints dot_pairs(Ints a, Ints b) {
  return INTRINSIC(i32x4_dot_i16x8, a, b);
}

// Adds the dot product of signed bytes `a` and bytes `b` of 0 to 127 to a partial sum of 16 bits,
// which wraps around. It has room for eight such if `b` is at most 15. Processors disagree about
// the relaxed product only where `b` is over 127.
INLINE Ints add_dot_bytes(Ints partial, Ints a, Ints b) {
#ifdef __wasm_relaxed_simd__
  return add_pairs(partial, INTRINSIC(i16x8_relaxed_dot_i8x16_i7x16, a, b));
#else
  v128_t even = wasm_i16x8_shr(wasm_i16x8_shl((v128_t)a, 8), 8), odd = wasm_i16x8_shr((v128_t)a, 8);
  partial = add_pairs(partial, INTRINSIC(i16x8_mul, even, b & hoisted_ints(0x00ff00ff)));
  return add_pairs(partial, INTRINSIC(i16x8_mul, odd, odd_bytes(b)));
#endif
}

INLINE Ints partial_total(Ints partial) {
  return (Ints)wasm_i32x4_extadd_pairwise_i16x8((v128_t)partial);
}

// From four vectors of 0 to 255, in order.
INLINE Ints pack_bytes(const Ints x[4]) {
  return INTRINSIC(u8x16_narrow_i16x8, INTRINSIC(i16x8_narrow_i32x4, x[0], x[1]),
                   INTRINSIC(i16x8_narrow_i32x4, x[2], x[3]));
}

// Takes lanes from `a` and `b` in turn.
INLINE void zip(Ints a, Ints b, Ints zipped[2]) {
  zipped[0] = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  zipped[1] = __builtin_shufflevector(a, b, 2, 6, 3, 7);
}

// The same, by 16 bits at a time.
INLINE void zip_halves(Ints a, Ints b, Ints zipped[2]) {
  zipped[0] = (Ints)wasm_i16x8_shuffle((v128_t)a, (v128_t)b, 0, 8, 1, 9, 2, 10, 3, 11);
  zipped[1] = (Ints)wasm_i16x8_shuffle((v128_t)a, (v128_t)b, 4, 12, 5, 13, 6, 14, 7, 15);
}

// Every other element from `from`.
INLINE Floats load_alternate(const float *from) {
  return __builtin_shufflevector(load(from), load(from + LANES), 0, 2, 4, 6);
}
#else
INLINE Ints load_signed_bytes(const i8 *from) {
  return *from;
}

INLINE Ints load_halves(const u16 *from) {
  return *from;
}

INLINE Ints odd_bytes(Ints x) {
  return x >> 8 & 0x00ff00ff;
}

INLINE Ints subtract_pairs(Ints a, Ints b) {
  return (u16)((u16)a - (u16)b) | (u32)((a >> 16) - (b >> 16)) << 16;
}

INLINE Ints least_pairs(Ints a, Ints b) {
  return MIN((u16)a, (u16)b) | MIN((u32)a >> 16, (u32)b >> 16) << 16;
}

INLINE bool are_pairs_nonzero(Ints x) {
  return (u16)x && x >> 16;
}

INLINE Ints dot_pairs(Ints a, Ints b) {
  return (i16)a * (i16)b + (a >> 16) * (b >> 16);
}

INLINE Ints add_dot_bytes(Ints partial, Ints a, Ints b) {
  UNROLLED
  for (u32 shift = 0; shift < 32; shift += 8) partial += (i8)(a >> shift) * (u8)(b >> shift);
  return partial;
}

INLINE Ints partial_total(Ints partial) {
  return partial;
}

INLINE Ints pack_bytes(const Ints x[4]) {
  return (u8)x[0] | (u8)x[1] << 8 | (u8)x[2] << 16 | (u32)x[3] << 24;
}

INLINE void zip(Ints a, Ints b, Ints zipped[2]) {
  zipped[0] = a;
  zipped[1] = b;
}

INLINE void zip_halves(Ints a, Ints b, Ints zipped[2]) {
  zipped[0] = (u16)a | (u32)b << 16;
  zipped[1] = (u32)a >> 16 | (b & 0xffff0000);
}

INLINE Floats load_alternate(const float *from) {
  return *from;
}
#endif

#ifdef __wasm_relaxed_simd__
// Adds the dot product of signed bytes `a` and bytes `b` of 0 to 127 to a sum of 32 bits.
INLINE Ints add_dot_sevens(Ints sum, Ints a, Ints b) {
  return (Ints)wasm_i32x4_relaxed_dot_i8x16_i7x16_add((v128_t)a, (v128_t)b, (v128_t)sum);
}

// Adds `|sevens - from|` to unsigned bytes, which stop at 255.
INLINE Ints add_distances(Ints total, Ints sevens, i8 from) {
  return INTRINSIC(u8x16_add_sat, total,
                   wasm_i8x16_abs(wasm_i8x16_sub((v128_t)sevens, wasm_i8x16_splat(from))));
}

// A bit for each half of a lane whose two unsigned bytes add up to more than `most`.
INLINE u32 halves_above(Ints bytes, i16 most) {
  return wasm_i16x8_bitmask(
      wasm_i16x8_gt(wasm_u16x8_extadd_pairwise_u8x16((v128_t)bytes), wasm_i16x8_splat(most)));
}

// `clamp(x - lowest, 0, 127)` of signed bytes. `clamped` gets a bit for each that did not fit.
INLINE Ints to_sevens(Ints x, i8 lowest, u32 *clamped) {
  v128_t low = wasm_i8x16_splat(lowest), high = wasm_i8x16_splat(lowest + 127);
  v128_t inside = wasm_i8x16_min(wasm_i8x16_max((v128_t)x, low), high);
  *clamped = wasm_i8x16_bitmask(wasm_i8x16_eq(inside, (v128_t)x)) ^ 0xffff;
  return (Ints)wasm_i8x16_sub(inside, low);
}
#endif

// Bytes 0 and 2 of each lane, as an unsigned pair.
INLINE Ints even_bytes(Ints x) {
  return x & hoisted_ints(0x00ff00ff);
}

// Flipping these bits adds 128 to signed bytes, which makes them unsigned.
INLINE Ints sign_bits(bool is_signed) {
  return hoisted_ints(is_signed ? 0x80808080 : 0);
}

// A pair of copies of a number from 0 to 65535.
INLINE Ints doubled(Ints x) {
  return x | x << 16;
}

// Stores the first `count` bytes, or all if there are no more than that.
INLINE void store_first_bytes(u8 *to, Ints x, u32 count) {
  x = ints_now(x);
  if (count >= VECTOR_BYTES) return store_ints(to, x);
  u8 bytes[VECTOR_BYTES];
  store_ints(bytes, x);
  ROLLED
  for (u32 i = 0; i < count; i++) to[i] = bytes[i];
}

// The float16 in the upper half of each lane. No subnormal float32 arises, as those are slow.
INLINE Floats widen_upper_half(Ints x) {
  Floats if_normal =
      BIT_CAST(Floats, (x >> 3 & hoisted_ints(0x0fffe000)) | hoisted_ints(0x70000000)) *
      hoisted(0x1p-112f);
  Floats size = at_most(if_normal, multiply_add(if_normal, hoisted(2), hoisted(-0x1p-14f)));
  return BIT_CAST(Floats, BIT_CAST(Ints, size) | (x & hoisted_ints(INT32_MIN)));
}

// Whether these words, of two float16 each, hold no zero, subnormal, infinity or NaN.
INLINE bool are_normal_halves(const i32 *words, u32 count) {
  Ints least = hoisted_ints(0x78007800);
  UNROLLED
  for (u32 i = 0; i < count; i += LANES) {
    // This takes the exponents 31 and 0 to 0 and 1.
    Ints raised = subtract_pairs(load_ints(words + i), hoisted_ints(0xfc00fc00));
    least = least_pairs(least, raised & hoisted_ints(0x78007800));
  }
  return are_pairs_nonzero(least);
}

INLINE Floats widen_normal_upper_half(Ints x) {
  return BIT_CAST(Floats, (x >> 3 & hoisted_ints(0x8fffe000)) + hoisted_ints(0x38000000));
}

INLINE Floats load_float16(const u16 *from) {
  return widen_upper_half(load_halves(from) << 16);
}
