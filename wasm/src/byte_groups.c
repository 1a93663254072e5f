#include "byte_groups.h"

#ifdef __wasm_relaxed_simd__
// The registers hold the sums of 16 bits, so those of 32 stay in memory.
INLINE void add_group(float *sums, const float **a, const float *b, u32 starts, u32 rows) {
  Ints partial[TILE_ROWS][SPAN_VECTORS], sevens[SPAN_VECTORS];
  UNROLLED
  for (u32 word = 0; word < GROUP_WORDS; word++) {
    UNROLLED
    for (u32 row = 0; row < rows; row++) {
      Ints x = BIT_CAST(Ints, load_copies(a[row] + word));
      if (word == 0)
        partial[row][0] = partial[row][1] = BIT_CAST(Ints, load_copies(a[row] + starts));
      UNROLLED
      for (u32 v = 0; v < SPAN_VECTORS; v++) {
        if (row == 0) sevens[v] = ints_now(load_ints(b + word * PANEL_WIDTH + v * LANES));
        partial[row][v] = ints_now(add_dot_bytes(partial[row][v], x, sevens[v]));
        float *sum = sums + row * MAX_DEEP_BLOCK_COLUMNS + v * LANES;
        if (word == GROUP_WORDS - 1)
          store_ints(sum, load_ints(sum) + partial_total(partial[row][v]));
      }
    }
  }
}

INLINE void multiply_groups(const Strip *strip, u32 starts, u32 rows, u32 columns) {
  const Segment *segment = strip->segments;
  const float *panel = strip->panels.first + segment->start * PANEL_WIDTH;
  ROLLED
  for (u32 column = 0; column < columns; column += PANEL_WIDTH, panel += strip->panels.stride) {
    float *sums = strip->output + column;
    const float *a[TILE_ROWS], *end = panel + segment->depth * PANEL_WIDTH;
    for (u32 row = 0; row < rows; row++) a[row] = segment->rows[row];
    ROLLED
    for (const float *b = panel; b != end; b += GROUP_WORDS * PANEL_WIDTH) {
      add_group(sums, a, b, starts, rows);
      for (u32 row = 0; row < rows; row++) a[row] += GROUP_WORDS;
    }
  }
}

#define MULTIPLY_ROWS(rows)                                                               \
  static void multiply_##rows##_group_rows(const Strip *strip, u32 starts, u32 columns) { \
    multiply_groups(strip, starts, rows, columns);                                        \
  }

MULTIPLY_ROWS(1)
MULTIPLY_ROWS(2)
MULTIPLY_ROWS(3)
MULTIPLY_ROWS(4)
MULTIPLY_ROWS(5)

static void (*const multiply_rows[TILE_ROWS])(const Strip *, u32, u32) = {
    multiply_1_group_rows, multiply_2_group_rows, multiply_3_group_rows, multiply_4_group_rows,
    multiply_5_group_rows};

void multiply_group_strip(const Strip *strip, u32 starts, u32 rows, u32 columns) {
  multiply_rows[rows - 1](strip, starts, columns);
}
#endif
