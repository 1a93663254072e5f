// Products and convolutions of any number of rows, cut into strips for the micro-kernel.
#include "sweep.h"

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
    sweep = join_blocks(self, find_sweep(self, first, end), end - first, MAX_BLOCK_COLUMNS);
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

void multiply_tile(const Product *self, Block block, Rows rows) {
  enum { WIDTH = DECODED_WORDS / (MAX_PASS_DEPTH + DECODED_MARGIN) / PANEL_WIDTH * PANEL_WIDTH };
  PatchScratch scratch;
  alignas(64) float decoded[DECODED_WORDS];
  for (u32 end = block.column + block.columns; block.column < end; block.column += WIDTH) {
    block.columns = MIN(WIDTH, end - block.column);
    for (rows.start = 0; rows.start < self->depth; rows.start += self->pass_depth) {
      Region pass = find_pass(self, block, rows.start);
      rows.depth = pass.depth;
      multiply(self, block, rows, float_panels(&self->b, pass, decoded), &scratch);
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

void multiply_pairs(const Product *shared, u32 first, u32 end) {
  const Product copy = *shared, *self = &copy;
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

KERNEL(integer_product, Product) {
  multiply_pairs(self, first, end);
}
