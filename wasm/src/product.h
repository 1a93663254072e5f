// What the kernels of matrix products and convolutions share.
//
// Items are `[batch][block of columns][group of rows]`, so a thread's neighbouring items share a
// block of B, which stays in its second cache.
#pragma once

#include "patches.h"
#include "quantize.h"
#include "weights.h"

enum { MAX_BLOCK_COLUMNS = 640 };
static_assert(MAX_BLOCK_COLUMNS <= ZERO_COUNT);

// In elements.
typedef struct {
  i32 outer, inner, row;
} Strides;

// In an integer product, an element of A and a step of the depth are a pair of codes.
typedef struct {
  u32 inner_batches, rows, columns, depth;
  u32 block_columns;  // whole panels
  u32 pass_depth;
  u32 item_tiles;  // several, where each item has to decode B
  u32 row_step;    // between the rows of a tile; a transposed convolution's then share their taps
  const Patches *patches;      // null for a plain matrix
  const Rescaling *rescaling;  // null unless it is an integer product
  const float *a;
  Weights b;
  void *output;
  Strides a_strides, output_strides, residual_strides;
  Strides b_strides, bias_strides;  // in columns
  Epilogue epilogue;                // whose bias may be null
} Product;

typedef struct {
  i32 outer, inner;
  u32 column, columns;
} Block;

INLINE Block find_block(const Product *self, u32 index) {
  u32 blocks = divide_up(self->columns, self->block_columns);
  u32 batch = index / blocks, column = index % blocks * self->block_columns;
  return (Block){batch / self->inner_batches, batch % self->inner_batches, column,
                 MIN(self->block_columns, self->columns - column)};
}

INLINE i32 row_offset(Strides strides, Block block, i32 row) {
  return block.outer * strides.outer + block.inner * strides.inner + row * strides.row;
}

// Of the block's first column.
INLINE i32 block_offset(Strides strides, Block block, i32 row) {
  return row_offset(strides, block, row) + block.column;
}

INLINE float *float_output(const Product *self, Block block, u32 row) {
  return (float *)self->output + block_offset(self->output_strides, block, row);
}

INLINE const float *block_bias(const Product *self, Block block) {
  const float *bias = self->epilogue.bias;
  return bias ? bias + block_offset(self->bias_strides, block, 0) : zeros;
}

// Applies the whole epilogue to a row of the block, whose sums are in the output.
INLINE void finish_float_row(const Product *self, Block block, u32 row) {
  finish_sums(&self->epilogue, float_output(self, block, row), block_bias(self, block),
              block_offset(self->residual_strides, block, row), block.columns);
}

// `scales` has room for the block's columns.
INLINE Rescaler block_rescaler(const Product *self, Block block, float *scales) {
  const float *from = (const float *)self->b.scales + block_offset(self->b_strides, block, 0);
  return make_rescaler(self->rescaling, &self->epilogue, from, block_bias(self, block), scales,
                       block.columns);
}

INLINE void finish_integer_row(const Product *self, const Rescaler *rescaler, Block block, u32 row,
                               const i32 *sums) {
  i32 at = block_offset(self->output_strides, block, row);
  void *output = (u8 *)self->output + at * (i32)rescaler->item_size;
  rescale_run(rescaler, sums, output, block.columns);
  if (rescaler->item_size == 1) return;
  finish_run(&self->epilogue, output, block_offset(self->residual_strides, block, row),
             block.columns);
}

// Stores the first `count` columns, or all if there are no more than that.
INLINE void store_span(float *to, const Floats sums[SPAN_VECTORS], u32 count) {
  UNROLLED
  for (u32 v = 0; v < SPAN_VECTORS; v++) {
    if (count > v * LANES) store_first(to + v * LANES, sums[v], count - v * LANES);
  }
}
