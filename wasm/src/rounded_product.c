// 4-bit weights times rows that are first rounded to bytes, with a scale for each short run.
// The dot product of a run is exact. A block of the weights is whole runs.
#include "product.h"

enum { RUN_LENGTH = 32, RUN_WORDS = RUN_LENGTH / 8, ROUNDED_TILE_ROWS = 4 };

typedef struct {
  i32 codes[2][RUN_WORDS];  // of even and of odd elements, to meet the low and the high nibbles
  float scale;
  i32 sum;  // of the codes
} Run;

enum { RUN_SIZE = 10 };
static_assert(sizeof(Run) == RUN_SIZE * sizeof(float));

typedef struct {
  const float *input;
  Run *output;
  u32 row_runs, row_stride;
} Rounding;

INLINE void round_run(const float *from, Run *to) {
  float step = peak(from, RUN_LENGTH) / 127;
  to->scale = step = MAX(0x1p-126f, step);  // keeps NaN
  Encoder encoder = make_encoder(0, true, -127.0f, 127.0f);
  Ints sum = 0;
  ROLLED
  for (u32 word = 0; word < RUN_WORDS; word += LANES, from += 8 * LANES) {
    UNROLLED
    for (u32 parity = 0; parity < 2; parity++) {
      Floats steps[4];
      for (u32 v = 0; v < 4; v++) steps[v] = load_alternate(from + 2 * v * LANES + parity) / step;
      Ints codes = encode(&encoder, steps);
      store_ints(to->codes[parity] + word, codes);
      sum = add_dot_bytes(sum, codes, 0x01010101);
    }
  }
  to->sum = sum_lanes(to_floats(partial_total(sum)));
}

// An item is a row.
KERNEL(round_rows, Rounding) {
  for (u32 row = first; row < end; row++) {
    const float *from = self->input + row * self->row_stride;
    Run *to = self->output + row * self->row_runs;
    ROLLED
    for (u32 run = 0; run < self->row_runs; run++) round_run(from + run * RUN_LENGTH, to + run);
  }
}

typedef Floats Totals[ROUNDED_TILE_ROWS][SPAN_VECTORS];
typedef Ints Partials[ROUNDED_TILE_ROWS][SPAN_VECTORS];

// The order of operations keeps everything in registers, as in the micro-kernel.
INLINE void dot_run(Partials partials, const Run **runs, const i32 *from, u32 rows) {
  UNROLLED
  for (u32 word = 0; word < RUN_WORDS; word++) {
    Ints words[SPAN_VECTORS], nibbles[SPAN_VECTORS];
    for (u32 v = 0; v < SPAN_VECTORS; v++) {
      words[v] = ints_now(load_ints(from + word * PANEL_WIDTH + v * LANES));
    }
    UNROLLED
    for (u32 parity = 0; parity < 2; parity++) {
      for (u32 v = 0; v < SPAN_VECTORS; v++) {
        nibbles[v] = ints_now(words[v] >> 4 * parity & hoisted_ints(0x0f0f0f0f));
      }
      UNROLLED
      for (u32 row = 0; row < rows; row++) {
        Ints x = BIT_CAST(Ints, load_copies(&runs[row]->codes[parity][word]));
        UNROLLED
        for (u32 v = 0; v < SPAN_VECTORS; v++) {
          partials[row][v] = ints_now(add_dot_bytes(partials[row][v], x, nibbles[v]));
        }
      }
    }
  }
}

INLINE void multiply_span(const Weights *b, const Run *a, i32 row_stride, u32 column, Totals totals,
                          u32 rows) {
  const i32 *from = find_words(b, column);
  const Run *runs[ROUNDED_TILE_ROWS];
  for (u32 row = 0; row < rows; row++) runs[row] = a + (i32)row * row_stride;
  u32 index = first_block(b, column), block_left = b->block_words;
  ROLLED
  for (u32 left = b->column_words; left; left -= RUN_WORDS, from += RUN_WORDS * PANEL_WIDTH) {
    Partials partials = {};
    dot_run(partials, runs, from, rows);
    Floats scales[SPAN_VECTORS];
    Ints zero_points[SPAN_VECTORS];
    for (u32 v = 0; v < SPAN_VECTORS; v++) scales[v] = load_scales(b, index + v * LANES);
    for (u32 v = 0; v < SPAN_VECTORS; v++) zero_points[v] = load_zero_points(b, index + v * LANES);
    UNROLLED
    for (u32 row = 0; row < rows; row++) {
      Ints sum = BIT_CAST(Ints, load_copies(&runs[row]->sum));
      Floats scale = load_copies(&runs[row]->scale);
      UNROLLED
      for (u32 v = 0; v < SPAN_VECTORS; v++) {
        Ints dot = partial_total(partials[row][v]) - dot_pairs(zero_points[v], sum);
        totals[row][v] = now(multiply_add(to_floats(dot), scale * scales[v], totals[row][v]));
      }
    }
    for (u32 row = 0; row < rows; row++) runs[row]++;
    block_left -= RUN_WORDS;
    if (!block_left) block_left = b->block_words, index += PANEL_WIDTH;
  }
}

INLINE void multiply_rows(const Product *self, Block block, u32 first_row, u32 rows) {
  const Weights b = self->b;
  const Run *a = (const Run *)(self->a + row_offset(self->a_strides, block, first_row));
  u32 first_column = block_offset(self->b_strides, block, 0);
  ROLLED
  for (u32 column = 0; column < block.columns; column += SPAN_WIDTH) {
    Totals totals = {};
    multiply_span(&b, a, self->a_strides.row / RUN_SIZE, first_column + column, totals, rows);
    UNROLLED
    for (u32 row = 0; row < rows; row++) {
      float *output = float_output(self, block, first_row + row);
      store_span(output + column, totals[row], block.columns - column);
    }
  }
}

NOINLINE void multiply_tile(const Product *self, Block block, u32 row) {
  multiply_rows(self, block, row, ROUNDED_TILE_ROWS);
}

NOINLINE void multiply_one_row(const Product *self, Block block, u32 row) {
  multiply_rows(self, block, row, 1);
}

// A is runs, and a group of rows is one tile.
KERNEL(rounded_product, Product) {
  u32 tiles = divide_up(self->rows, ROUNDED_TILE_ROWS);
  for (u32 item = first; item < end; item++) {
    Block block = find_block(self, item / tiles);
    u32 top = item % tiles * ROUNDED_TILE_ROWS, rows = MIN(ROUNDED_TILE_ROWS, self->rows - top);
    if (rows == ROUNDED_TILE_ROWS) multiply_tile(self, block, top);
    for (u32 row = top; row < top + rows; row++) {
      if (rows < ROUNDED_TILE_ROWS) multiply_one_row(self, block, row);
      finish_float_row(self, block, row);
    }
  }
}
