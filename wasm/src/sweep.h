// How the tiled products go through their items.
//
// A sweep takes some tiles of rows through a block of columns, one pass of the depth at a time. If
// B is narrow, each pass first decodes its part of the block.
#pragma once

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

// Blocks are narrow so that many threads can share them. A thread that has several whole ones takes
// them as one, as far as it can decode them together, and so reads A less often.
INLINE Sweep join_blocks(const Product *self, Sweep sweep, u32 items, u32 widest) {
  if (self->b.bits == 32 || self->item_tiles < tiles_per_phase(self) * self->row_step) return sweep;
  widest = MIN(widest, DECODED_WORDS / (self->pass_depth + DECODED_MARGIN));
  u32 blocks = MAX(1, MIN(items, widest / self->block_columns));
  sweep.block.columns = MIN(blocks * self->block_columns, self->columns - sweep.block.column);
  sweep.items = divide_up(sweep.block.columns, self->block_columns);
  return sweep;
}

INLINE Region find_pass(const Product *self, Block block, u32 start) {
  return (Region){block_offset(self->b_strides, block, 0), block.columns, start,
                  MIN(self->pass_depth, self->depth - start)};
}

// One tile of a float product, through the whole depth.
void multiply_tile(const Product *self, Block block, Rows rows);

// The integer product on pairs of 16-bit codes.
void multiply_pairs(const Product *self, u32 first, u32 end);
