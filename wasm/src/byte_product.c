// Integer products whose weights nearly all fit 7 bits, as those of `reduce_range` do. Relaxed SIMD
// multiplies such bytes twice as densely as pairs of 16 bits, and all processors agree on them.
//
// With `a` an unsigned code less 128, `za` its zero point less 128, and a weight's code split into
// `lowest + seven + rest`, where `rest` is 0 for all but a few outliers:
//
//   sum((a - za) * (code - zero point)) = sum(a * seven) + sum((a - za) * rest)
//                                         - za * sum(seven) + (lowest - zero point) * sum(a - za)
//
// That is exact for any weights. The other binaries take the same arguments to `multiply_pairs`.
#include "byte_groups.h"

typedef struct {
  Product product;  // of a plain matrix, with blocks of at most MAX_DEEP_BLOCK_COLUMNS
  i32 lowest;
  u32 in_groups;  // see byte_groups.h; the depth is then whole groups
} ByteProduct;

#ifdef __wasm_relaxed_simd__
enum { WIDTH = MAX_DEEP_BLOCK_COLUMNS, MAX_OUTLIERS = 256 };

typedef struct {
  u32 at, column;
  i32 rest;
} Outlier;

typedef struct {
  u16 at, bits;
} Mark;

// The rows of a sweep, and their sums for its block.
typedef struct {
  i32 sums[TILE_ROWS * TILES_PER_SWEEP][WIDTH];
  i32 of_sevens[WIDTH];
  const i8 *a;
  i32 row_bytes, zero;
  u32 rows;
  Outlier outliers[MAX_OUTLIERS], *outliers_end;  // of this pass, not yet added
} Totals;

INLINE void add_outliers(Totals *totals, u32 top, u32 rows) {
  i32 zero = totals->zero, row_bytes = totals->row_bytes;
  const i8 *first = totals->a + (i32)top * row_bytes;
  ROLLED
  for (const Outlier *it = totals->outliers; it != totals->outliers_end; it++) {
    const i8 *a = first + it->at;
    i32 *sum = &totals->sums[top][it->column], rest = it->rest;
    UNROLLED
    for (u32 row = 0; row < rows; row++, a += row_bytes) sum[row * WIDTH] += (*a - zero) * rest;
  }
}

// A tile at a time, while its rows and sums are cached.
NOINLINE void add_outliers_to_tile(Totals *totals, u32 top, u32 rows) {
  if (rows == TILE_ROWS) return add_outliers(totals, top, TILE_ROWS);
  ROLLED
  for (; rows; rows--, top++) add_outliers(totals, top, 1);
}

INLINE void note_outlier(Totals *totals, Outlier outlier) {
  if (totals->outliers_end == totals->outliers + MAX_OUTLIERS) {
    add_outliers_to_tile(totals, 0, totals->rows);
    totals->outliers_end = totals->outliers;
  }
  *totals->outliers_end++ = outlier;
}

// `bits` has one for each of the bytes at `codes`, which are one word of some columns.
NOINLINE void note_outliers(Totals *totals, const i8 *codes, u32 bits, i32 lowest, u32 word,
                            u32 column) {
  for (; bits; bits &= bits - 1) {
    u32 byte = __builtin_ctz(bits);
    i32 above = codes[byte] - lowest, rest = above < 0 ? above : above - 127;
    note_outlier(totals, (Outlier){4 * word + byte % 4, column + byte / 4, rest});
  }
}

// `region` counts words.
NOINLINE Panels decode_sevens(const Weights *weights, i32 lowest, Region region, Totals *totals,
                              float *scratch) {
  u32 stride = region.depth * PANEL_WIDTH;
  totals->outliers_end = totals->outliers;
  fetch_words(weights, region, region.start, region.start + region.depth);
  Ints ones = hoisted_ints(0x01010101);
  ROLLED
  for (u32 column = 0; column < region.columns; column += LANES) {
    const i32 *from = find_words(weights, region.column + column) + region.start * PANEL_WIDTH;
    float *to = scratch + column / PANEL_WIDTH * stride + column % PANEL_WIDTH;
    Ints sums = load_ints(totals->of_sevens + column);
    // A call in this loop would put its vectors on the stack, so outliers are only marked here.
    Mark marks[DECODED_WORDS / PANEL_WIDTH], *end = marks;
    ROLLED
    for (u32 at = 0; at != stride; at += PANEL_WIDTH) {
      u32 bits;
      Ints sevens = to_sevens(load_ints(from + at), lowest, &bits);
      store_ints(to + at, sevens);
      sums = add_dot_sevens(sums, ones, sevens);
      if (bits) *end++ = (Mark){at, bits};
    }
    store_ints(totals->of_sevens + column, sums);
    ROLLED
    for (const Mark *it = marks; it != end; it++) {
      note_outliers(totals, (const i8 *)(from + it->at), it->bits, lowest,
                    region.start + it->at / PANEL_WIDTH, column);
    }
  }
  return (Panels){scratch - region.start * PANEL_WIDTH, stride};
}

// Makes outliers of the weights that would take a half of a column over its limit.
NOINLINE void lighten_halves(Totals *totals, i8 *sevens, u32 halves, u32 word, u32 first_column) {
  for (; halves; halves &= halves - 1) {
    u32 half = __builtin_ctz(halves), column = first_column + half / 2;
    i32 room = MOST_GROUP_WEIGHT;
    ROLLED
    for (u32 i = 0; i < 2 * GROUP_WORDS; i++) {
      i8 *seven = sevens + i / 2 * 4 * PANEL_WIDTH + 2 * half + i % 2;
      i32 rest = *seven - MIDDLE_SEVEN;
      if (__builtin_abs(rest) <= room) {
        room -= __builtin_abs(rest);
        continue;
      }
      *seven = MIDDLE_SEVEN;
      totals->of_sevens[column] -= rest;
      note_outlier(totals, (Outlier){4 * (word + i / 2) + half % 2 * 2 + i % 2, column, rest});
    }
  }
}

NOINLINE void lighten_groups(Totals *totals, Region region, float *decoded) {
  ROLLED
  for (u32 column = 0; column < region.columns; column += LANES) {
    float *group =
        decoded + column / PANEL_WIDTH * PANEL_WIDTH * region.depth + column % PANEL_WIDTH;
    ROLLED
    for (u32 word = 0; word != region.depth;
         word += GROUP_WORDS, group += GROUP_WORDS * PANEL_WIDTH) {
      u32 halves = find_heavy_halves(group);
      if (halves) lighten_halves(totals, (i8 *)group, halves, region.start + word, column);
    }
  }
}

// The products were with `seven - middle`.
INLINE void finish_rows(const Product *self, i32 lowest, i32 middle, Block block, u32 top,
                        Totals *totals) {
  alignas(64) float scales[WIDTH];
  alignas(64) i32 factors[WIDTH], offsets[WIDTH];
  Rescaler rescaler = block_rescaler(self, block, scales);
  u32 first_column = block_offset(self->b_strides, block, 0);
  ROLLED
  for (u32 i = 0; i < block.columns; i += LANES) {
    store_ints(
        factors + i,
        lowest + middle - load_zero_points(&self->b, first_block(&self->b, first_column + i)));
    store_ints(offsets + i,
               (middle * 2 * (i32)self->depth - load_ints(totals->of_sevens + i)) * totals->zero);
  }
  for (u32 row = 0; row < totals->rows; row++) {
    i32 *sums = totals->sums[row];
    Ints of_a = ((const i32 *)(totals->a + (i32)row * totals->row_bytes))[self->depth / 2 + 1];
    ROLLED
    for (u32 i = 0; i < block.columns; i += LANES) {
      store_ints(sums + i,
                 load_ints(sums + i) + load_ints(offsets + i) + load_ints(factors + i) * of_a);
    }
    finish_integer_row(self, &rescaler, block, top + row, sums);
  }
}

INLINE void multiply_sweep(const Product *self, i32 lowest, bool in_groups, Sweep sweep,
                           Spread spread) {
  PatchScratch scratch;
  alignas(64) float decoded[DECODED_WORDS];
  alignas(64) Totals totals;
  u32 top = tile_rows(self, spread, sweep.first_tile, (Region){}).first;
  totals.rows = tile_rows(self, spread, sweep.end_tile, (Region){}).first - top;
  totals.a = (const i8 *)(self->a + row_offset(self->a_strides, sweep.block, top));
  totals.row_bytes = self->a_strides.row * (i32)sizeof(float);
  totals.zero = unsigned_zero_point(&self->rescaling->input) - 128;
  __builtin_memset(totals.of_sevens, 0, sizeof totals.of_sevens);
  __builtin_memset(totals.sums, 0, totals.rows * sizeof totals.sums[0]);
  for (u32 start = 0; start < self->depth; start += self->pass_depth) {
    Region pass = find_pass(self, sweep.block, start);
    pass.start /= 2, pass.depth /= 2;  // from pairs to words
    Strip strip = {
        .segments = scratch.segments,
        .segments_end = scratch.segments + 1,
        .panels = decode_sevens(&self->b, lowest, pass, &totals, decoded),
        .output_stride = WIDTH,
        .residual_stride = WIDTH,
    };
    if (in_groups) lighten_groups(&totals, pass, decoded);
    for (u32 tile = sweep.first_tile; tile < sweep.end_tile; tile++) {
      Rows rows = tile_rows(self, spread, tile, pass);
      find_segments(self, sweep.block, rows, &scratch);
      strip.residual = strip.output = (float *)totals.sums[rows.first - top];
      if (in_groups) {
        multiply_group_strip(&strip, self->depth / 2, rows.count, sweep.block.columns);
      } else {
        multiply_byte_strip(&strip, rows.count, sweep.block.columns);
      }
      add_outliers_to_tile(&totals, rows.first - top, rows.count);
    }
  }
  finish_rows(self, lowest, in_groups ? MIDDLE_SEVEN : 0, sweep.block, top, &totals);
}

KERNEL(byte_product, ByteProduct) {
  Spread spread = spread_rows(&self->product, 0);
  for (Sweep sweep; first < end; first += sweep.items) {
    sweep = join_blocks(&self->product, find_sweep(&self->product, first, end), end - first, WIDTH);
    multiply_sweep(&self->product, self->lowest, self->in_groups, sweep, spread);
  }
}
#else
KERNEL(byte_product, ByteProduct) {
  multiply_pairs(&self->product, first, end);
}
#endif
