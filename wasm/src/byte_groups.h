// A byte product for engines that widen each dot product of bytes with a second multiplication, as
// wasmtime does on x86. Here a group of four words is summed in 16 bits, and widened once.
//
// Each half of a lane then sums eight products, of `a` and `seven - MIDDLE_SEVEN`. Those of `seven`
// wrap around, but the sum starts at `-MIDDLE_SEVEN * sum(a)`, and so ends up exact if it fits.
// It does fit while the eight weights are no more than MOST_GROUP_WEIGHT from the middle, in all.
#pragma once

#include "sweep.h"

#ifdef __wasm_relaxed_simd__
enum { GROUP_WORDS = 4, MIDDLE_SEVEN = 64, MOST_GROUP_WEIGHT = 254 };

// The pair that the sums of a group of A start at, in every lane.
INLINE Ints group_start(Ints a) {
  Ints sums = add_dot_bytes(0, a, hoisted_ints(MIDDLE_SEVEN * 0x01010101));
  sums = add_pairs(sums, sums.zwxy);
  return subtract_pairs(0, add_pairs(sums, sums.yxwz));
}

// A bit for each half of each column whose weights are too heavy.
INLINE u32 find_heavy_halves(const float *sevens) {
  Ints total = 0;
  UNROLLED
  for (u32 word = 0; word < GROUP_WORDS; word++) {
    total = add_distances(total, load_ints(sevens + word * PANEL_WIDTH), MIDDLE_SEVEN);
  }
  return halves_above(total, MOST_GROUP_WEIGHT);
}

// Adds to the strip's output, whose rows are MAX_DEEP_BLOCK_COLUMNS apart. It has one segment, of
// whole groups. The start of each is `starts` words after its first word of A.
void multiply_group_strip(const Strip *strip, u32 starts, u32 rows, u32 columns);
#endif
