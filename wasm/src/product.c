// Products and convolutions of any number of rows, cut into strips for the micro-kernel.
//
// A sweep takes some tiles of rows through a block of columns, one pass of the depth at a time. If
// B is narrow, each pass first decodes its part of the block.
#include "product.h"

enum { TILES_PER_SWEEP = 32 };  // whose partial sums stay cached between passes

// The widest block of an integer product that takes several passes.
enum { MAX_DEEP_BLOCK_COLUMNS = 64 };

typedef struct {
  Block block;
  u32 first_tile, end_tile;
  u32 items;
} Sweep;

INLINE u32 tiles_per_phase(const Product *self) {
  return divide_up(divide_up(self->rows, self->row_step), TILE_ROWS);
}

// Rows are spread evenly over the tiles, as a tile of few rows is slow.
typedef struct {
  u32 least, taller_tiles;
} Spread;

INLINE Spread spread_rows(const Product *self, u32 phase) {
  u32 rows = divide_up(self->rows - phase, self->row_step), tiles = tiles_per_phase(self);
  return (Spread){rows / tiles, rows % tiles};
}

// `spread` is that of the first phase. It saves divisions, which a shallow product would feel.
INLINE Rows tile_rows(const Product *self, Spread spread, u32 tile, Region pass) {
  u32 step = self->row_step, phase = 0;
  if (step > 1) {
    phase = tile % step;
    tile /= step;
    spread = spread_rows(self, phase);
  }
  u32 first = tile * spread.least + MIN(tile, spread.taller_tiles);
  u32 count = spread.least + (tile < spread.taller_tiles);
  return (Rows){phase + first * step, step, count, pass.start, pass.depth};
}

INLINE u32 find_segments(const Product *self, Block block, Rows rows, PatchScratch *scratch) {
  const float *a = self->a + row_offset(self->a_strides, block, 0);
  if (self->patches) return find_patches(self->patches, a, rows, scratch);
  Segment *segment = scratch->segments;
  segment->start = rows.start;
  segment->depth = rows.depth;
  for (u32 row = 0; row < TILE_ROWS; row++) {
    segment->rows[row] = a + rows.start + (i32)(rows.first + row) * self->a_strides.row;
  }
  return 1;
}

INLINE Sweep find_sweep(const Product *self, u32 first, u32 end) {
  u32 tiles = tiles_per_phase(self) * self->row_step, size = self->item_tiles;
  u32 groups = divide_up(tiles, size), group = first % groups;
  u32 items = MIN(MIN(end - first, groups - group), TILES_PER_SWEEP / size);
  return (Sweep){find_block(self, first / groups), group * size, MIN((group + items) * size, tiles),
                 items};
}

INLINE Region find_pass(const Product *self, Block block, u32 start) {
  return (Region){block_offset(self->b_strides, block, 0), block.columns, start,
                  MIN(self->pass_depth, self->depth - start)};
}

INLINE Panels float_panels(const Weights *b, Region pass, float *decoded) {
  if (b->bits < 32) return decode_float_panels(b, pass, decoded);
  return (Panels){(const float *)find_words(b, pass.column), b->column_words * PANEL_WIDTH};
}

// The first pass adds the bias and the residual, later ones what is in the output so far, and
// the last applies the activation.
INLINE void multiply(const Product *self, Block block, Rows rows, Panels panels,
                     PatchScratch *scratch) {
  const Epilogue *epilogue = &self->epilogue;
  bool is_last = rows.start + rows.depth == self->depth;
  i32 residual_offset = block_offset(self->residual_strides, block, rows.first);
  i32 residual_stride = self->residual_strides.row * rows.step;
  Strip strip = {
      .segments = scratch->segments,
      .segments_end = scratch->segments + find_segments(self, block, rows, scratch),
      .panels = panels,
      .output = float_output(self, block, rows.first),
      .output_stride = self->output_strides.row * rows.step,
      .scale = epilogue->scale,
      .low = is_last ? epilogue->low : -INFINITY,
      .high = is_last ? epilogue->high : INFINITY,
  };
  if (rows.start > 0) {
    strip.bias = zeros;
    strip.residual = strip.output;
    strip.residual_stride = strip.output_stride;
  } else {
    strip.bias = block_bias(self, block);
    strip.residual = epilogue->residual ? epilogue->residual + residual_offset : nullptr;
    strip.residual_stride = residual_stride;
  }
  multiply_strip(&strip, rows.count, block.columns);
  if (!is_last || !has_late_part(epilogue)) return;
  for (i32 row = 0; row < (i32)rows.count; row++) {
    activate(epilogue, strip.output + row * strip.output_stride,
             residual_offset + row * residual_stride, block.columns);
  }
}

KERNEL(product, Product) {
  PatchScratch scratch;
  alignas(64) float decoded[DECODED_WORDS];
  Spread spread = spread_rows(self, 0);
  for (Sweep sweep; first < end; first += sweep.items) {
    sweep = find_sweep(self, first, end);
    for (u32 start = 0; start < self->depth; start += self->pass_depth) {
      Region pass = find_pass(self, sweep.block, start);
      Panels panels = float_panels(&self->b, pass, decoded);
      for (u32 tile = sweep.first_tile; tile < sweep.end_tile; tile++) {
        Rows rows = tile_rows(self, spread, tile, pass);
        if (rows.count) multiply(self, sweep.block, rows, panels, &scratch);
      }
    }
  }
}

// Each pass adds to `sums`, and the last one rescales them.
INLINE void multiply_integers(const Product *self, Block block, Rows rows, Panels panels,
                              const Rescaler *rescaler, i32 *sums, PatchScratch *scratch) {
  Strip strip = {
      .segments = scratch->segments,
      .segments_end = scratch->segments + find_segments(self, block, rows, scratch),
      .panels = panels,
      .output = (float *)sums,
      .output_stride = self->block_columns,
      .residual = rows.start > 0 ? (float *)sums : nullptr,
      .residual_stride = self->block_columns,
  };
  multiply_integer_strip(&strip, rows.count, block.columns);
  if (rows.start + rows.depth < self->depth) return;
  for (u32 row = 0; row < rows.count; row++, sums += self->block_columns) {
    finish_integer_row(self, rescaler, block, rows.first + row * rows.step, sums);
  }
}

KERNEL(integer_product, Product) {
  PatchScratch scratch;
  alignas(64) float decoded[DECODED_WORDS], scales[MAX_BLOCK_COLUMNS];
  alignas(64) i32 sums[TILE_ROWS * TILES_PER_SWEEP * MAX_DEEP_BLOCK_COLUMNS];
  static_assert(MAX_BLOCK_COLUMNS <= TILES_PER_SWEEP * MAX_DEEP_BLOCK_COLUMNS);
  // Between tiles, which can all use the same sums if there is one pass.
  u32 tile_stride = self->pass_depth < self->depth ? TILE_ROWS * self->block_columns : 0;
  Spread spread = spread_rows(self, 0);
  for (Sweep sweep; first < end; first += sweep.items) {
    sweep = find_sweep(self, first, end);
    Rescaler rescaler = block_rescaler(self, sweep.block, scales);
    for (u32 start = 0; start < self->depth; start += self->pass_depth) {
      Region pass = find_pass(self, sweep.block, start);
      Panels panels = decode_pair_panels(&self->b, pass, decoded);
      for (u32 tile = sweep.first_tile; tile < sweep.end_tile; tile++) {
        Rows rows = tile_rows(self, spread, tile, pass);
        i32 *own = sums + (tile - sweep.first_tile) * tile_stride;
        if (rows.count)
          multiply_integers(self, sweep.block, rows, panels, &rescaler, own, &scratch);
      }
    }
  }
}
