// The B of a product, in its own width: `[panel][word][PANEL_WIDTH]` words of 32 bits.
//
// A word holds neighbours down one column, the first in its lowest bits: one float32, two float16,
// or 4, 8 or 16 codes. So a lane is always a column, and shifts and masks are all that decode it.
// A code stands for `(code - zero point) * scale`. Codes of 8 bits are signed; others are not.
#pragma once

#include "microkernel.h"
#include "packed.h"

typedef struct {
  const i32 *words;
  u32 bits;
  u32 column_words, block_words, blocks;
  const void *scales;  // `[panel][block][PANEL_WIDTH]`; float16 may have none, and float32 has none
  u32 has_half_scales;
  const i8 *zero_points;  // like the scales, or null
  i32 zero_point;         // where there are none
} Weights;

// Columns are counted through the panels of all batches.
INLINE const i32 *find_words(const Weights *weights, u32 column) {
  u32 within = column % PANEL_WIDTH;
  return weights->words + (column - within) * weights->column_words + within;
}

// The index of the scale and zero point of a column's first block. The next is PANEL_WIDTH on.
INLINE u32 first_block(const Weights *weights, u32 column) {
  u32 within = column % PANEL_WIDTH;
  return (column - within) * weights->blocks + within;
}

INLINE Floats load_scales(const Weights *weights, u32 index) {
  if (weights->has_half_scales) return load_float16((const u16 *)weights->scales + index);
  return load((const float *)weights->scales + index);
}

INLINE Ints load_zero_points(const Weights *weights, u32 index) {
  if (weights->zero_points) return load_signed_bytes(weights->zero_points + index);
  return weights->zero_point;
}

// Weight `i` of each word, before its scale.
INLINE Floats decode_weight(Ints words, Ints zero_points, u32 bits, u32 i) {
  if (bits == 16) return widen_upper_half(i ? words : words << 16);
  Ints code =
      bits == 8 ? words << (24 - 8 * i) >> 24 : words >> bits * i & hoisted_ints((1 << bits) - 1);
  return to_floats(code - zero_points);
}

// What `decode_pairs` subtracts for these columns.
INLINE Ints pair_offsets(const Weights *weights, u32 column) {
  return doubled(load_zero_points(weights, first_block(weights, column)) + 128);
}

// For integer products: codes 0 and 2 of each word, then 1 and 3, less their zero point.
INLINE void decode_pairs(Ints words, Ints offsets, Ints pairs[2]) {
  pairs[0] = subtract_pairs(even_bytes(words ^ sign_bits(true)), offsets);
  pairs[1] = subtract_pairs(odd_bytes(words ^ sign_bits(true)), offsets);
}

// Whole panels, and a stretch of the inner dimension as the micro-kernel counts it.
typedef struct {
  u32 column, columns;
  u32 start, depth;
} Region;

// WASM has no prefetch. A loop of nothing but loads keeps many cache lines on their way at once,
// where one that also decodes them would wait for a few at a time.
INLINE void fetch_words(const Weights *weights, Region region, u32 first, u32 end) {
  enum { LINE_WORDS = 16 };
  ROLLED
  for (u32 column = 0; column < region.columns; column += PANEL_WIDTH) {
    const volatile i32 *words = find_words(weights, region.column + column);
    ROLLED
    for (u32 at = first * PANEL_WIDTH; at < end * PANEL_WIDTH; at += LINE_WORDS) (void)words[at];
  }
}

enum { DECODED_WORDS = 43008, DECODED_MARGIN = 32 };

// Decode into `scratch`, which needs `columns * (depth + DECODED_MARGIN)` words. Only the region
// may be read through the result, but steps of the inner dimension keep their numbers.
Panels decode_float_panels(const Weights *weights, Region region, float *scratch);
Panels decode_pair_panels(const Weights *weights, Region region, float *scratch);

// float32 is read where it lies.
INLINE Panels float_panels(const Weights *b, Region region, float *scratch) {
  if (b->bits < 32) return decode_float_panels(b, region, scratch);
  return (Panels){(const float *)find_words(b, region.column), b->column_words * PANEL_WIDTH};
}
