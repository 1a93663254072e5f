// Batched matrix products and convolutions, cut into strips for the micro-kernel.
//
// Items are `[batch][block of columns][tile of rows]`, so a thread's neighbouring items share a
// block of B, which stays in its second cache.
#include "patches.h"

enum { TILES_PER_SWEEP = 32 };  // whose partial sums stay cached between passes
enum { MAX_BLOCK_COLUMNS = 640 };
static_assert(MAX_BLOCK_COLUMNS <= ZERO_COUNT);

// In elements.
typedef struct {
  i32 outer, inner, row;
} Strides;

typedef struct {
  u32 inner_batches, rows, columns, depth;
  u32 block_columns;  // whole panels
  u32 pass_depth;
  u32 row_step;  // between the rows of a tile; a transposed convolution's then share their taps
  const Patches *patches;  // null for a plain matrix
  const float *a, *panels;
  float *output;
  Strides a_strides, panel_strides, output_strides, residual_strides, bias_strides;
  Epilogue epilogue;
} Product;

typedef struct {
  i32 outer, inner;
  u32 column, columns;
} Block;

INLINE i32 offset(Strides strides, Block block, i32 row) {
  return block.outer * strides.outer + block.inner * strides.inner + row * strides.row;
}

INLINE u32 tiles_per_phase(const Product *self) {
  return divide_up(divide_up(self->rows, self->row_step), TILE_ROWS);
}

// Rows are spread evenly over the tiles, as a tile of few rows is slow.
INLINE Rows tile_rows(const Product *self, u32 tile, u32 start, u32 depth) {
  u32 step = self->row_step, phase = tile % step, index = tile / step;
  u32 rows = divide_up(self->rows - phase, step), tiles = tiles_per_phase(self);
  u32 least = rows / tiles, taller_tiles = rows % tiles;
  u32 first = index * least + MIN(index, taller_tiles);
  return (Rows){phase + first * step, step, least + (index < taller_tiles), start, depth};
}

INLINE u32 find_segments(const Product *self, Block block, Rows rows, PatchScratch *scratch) {
  const float *a = self->a + offset(self->a_strides, block, 0);
  if (self->patches) return find_patches(self->patches, a, rows, scratch);
  Segment *segment = scratch->segments;
  segment->start = rows.start;
  segment->depth = rows.depth;
  for (u32 row = 0; row < TILE_ROWS; row++) {
    segment->rows[row] = a + rows.start + (i32)(rows.first + row) * self->a_strides.row;
  }
  return 1;
}

// The first pass adds the bias and the residual, later ones what is in the output so far, and
// the last applies the activation.
INLINE void multiply(const Product *self, Block block, Rows rows, PatchScratch *scratch) {
  Strip strip = {
      .segments = scratch->segments,
      .segments_end = scratch->segments + find_segments(self, block, rows, scratch),
      .panels = self->panels + offset(self->panel_strides, block, block.column / PANEL_WIDTH),
      .panel_stride = self->panel_strides.row,
      .output = self->output + offset(self->output_strides, block, rows.first) + block.column,
      .output_stride = self->output_strides.row * rows.step,
      .residual_stride = self->residual_strides.row * rows.step,
      .epilogue = self->epilogue,
  };
  Epilogue *epilogue = &strip.epilogue;
  if (rows.start > 0) {
    epilogue->bias = zeros;
    epilogue->residual = strip.output;
    strip.residual_stride = strip.output_stride;
  } else {
    epilogue->bias += offset(self->bias_strides, block, 0) + block.column;
    if (epilogue->residual) {
      epilogue->residual += offset(self->residual_strides, block, rows.first) + (i32)block.column;
    }
  }
  if (rows.start + rows.depth < self->depth) {
    epilogue->low = -INFINITY;
    epilogue->high = INFINITY;
    epilogue->activation = nullptr;
  }
  multiply_strip(&strip, rows.count, block.columns);
}

KERNEL(product, Product) {
  PatchScratch scratch;
  u32 tiles = tiles_per_phase(self) * self->row_step;
  u32 blocks = divide_up(self->columns, self->block_columns);
  while (first < end) {
    u32 batch = first / tiles / blocks, column = first / tiles % blocks * self->block_columns;
    Block block = {batch / self->inner_batches, batch % self->inner_batches, column,
                   MIN(self->block_columns, self->columns - column)};
    u32 first_tile = first % tiles;
    u32 sweep = MIN(MIN(end - first, tiles - first_tile), TILES_PER_SWEEP);
    for (u32 start = 0; start < self->depth; start += self->pass_depth) {
      for (u32 tile = first_tile; tile < first_tile + sweep; tile++) {
        Rows rows = tile_rows(self, tile, start, MIN(self->pass_depth, self->depth - start));
        if (rows.count) multiply(self, block, rows, &scratch);
      }
    }
    first += sweep;
  }
}
