// One row times narrow weights, which are decoded in registers as they stream past.
// An item is a block of columns. The depth is whole words.
#include "product.h"

// Two chains of sums for each vector, or they would wait on each other.
INLINE void multiply_span(const Weights *b, const float *x, u32 column, Floats totals[SPAN_VECTORS],
                          u32 bits) {
  const i32 *from = find_words(b, column);
  u32 index = first_block(b, column);
  ROLLED
  for (u32 blocks = b->blocks; blocks; blocks--, index += PANEL_WIDTH) {
    Floats sums[2][SPAN_VECTORS] = {};
    Ints zero_points[SPAN_VECTORS], words[SPAN_VECTORS];
    for (u32 v = 0; v < SPAN_VECTORS; v++) zero_points[v] = load_zero_points(b, index + v * LANES);
    ROLLED
    for (u32 left = b->block_words; left; left--, from += PANEL_WIDTH, x += 32 / bits) {
      for (u32 v = 0; v < SPAN_VECTORS; v++) words[v] = load_ints(from + v * LANES);
      UNROLLED
      for (u32 i = 0; i < 32 / bits; i++) {
        Floats factor = load_copies(x + i);
        UNROLLED
        for (u32 v = 0; v < SPAN_VECTORS; v++) {
          Floats weight = decode_weight(words[v], zero_points[v], bits, i);
          sums[i % 2][v] = now(multiply_add(weight, factor, sums[i % 2][v]));
        }
      }
    }
    UNROLLED
    for (u32 v = 0; v < SPAN_VECTORS; v++) {
      Floats scales = bits == 16 && !b->scales ? 1.0f : load_scales(b, index + v * LANES);
      totals[v] = multiply_add(sums[0][v] + sums[1][v], scales, totals[v]);
    }
  }
}

INLINE void multiply_row(const Product *self, Block block, u32 bits) {
  const float *x = self->a + row_offset(self->a_strides, block, 0);
  float *output = float_output(self, block, 0);
  u32 first_column = block_offset(self->b_strides, block, 0);
  ROLLED
  for (u32 column = 0; column < block.columns; column += SPAN_WIDTH) {
    Floats totals[SPAN_VECTORS] = {};
    multiply_span(&self->b, x, first_column + column, totals, bits);
    store_span(output + column, totals, block.columns - column);
  }
  finish_float_row(self, block, 0);
}

#define ROW_PRODUCT(bits)                                                                        \
  KERNEL(row_product_##bits, Product) {                                                          \
    for (u32 item = first; item < end; item++) multiply_row(self, find_block(self, item), bits); \
  }

ROW_PRODUCT(16)
ROW_PRODUCT(8)
ROW_PRODUCT(4)
ROW_PRODUCT(2)

INLINE void multiply_integer_span(const Weights *b, const i32 *x, u32 column, i32 *to) {
  const i32 *from = find_words(b, column);
  Ints sums[SPAN_VECTORS] = {}, offsets[SPAN_VECTORS], pairs[2];
  for (u32 v = 0; v < SPAN_VECTORS; v++) offsets[v] = pair_offsets(b, column + v * LANES);
  ROLLED
  for (u32 left = b->column_words; left; left--, from += PANEL_WIDTH, x += 2) {
    Ints even = BIT_CAST(Ints, load_copies(x)), odd = BIT_CAST(Ints, load_copies(x + 1));
    UNROLLED
    for (u32 v = 0; v < SPAN_VECTORS; v++) {
      decode_pairs(load_ints(from + v * LANES), offsets[v], pairs);
      sums[v] += dot_pairs(pairs[0], even) + dot_pairs(pairs[1], odd);
    }
  }
  for (u32 v = 0; v < SPAN_VECTORS; v++) store_ints(to + v * LANES, sums[v]);
}

KERNEL(integer_row_product, Product) {
  float scales[MAX_BLOCK_COLUMNS];
  i32 sums[MAX_BLOCK_COLUMNS];
  for (u32 item = first; item < end; item++) {
    Block block = find_block(self, item);
    const i32 *x = (const i32 *)self->a + row_offset(self->a_strides, block, 0);
    u32 first_column = block_offset(self->b_strides, block, 0);
    ROLLED
    for (u32 column = 0; column < block.columns; column += SPAN_WIDTH) {
      multiply_integer_span(&self->b, x, first_column + column, sums + column);
    }
    Rescaler rescaler = block_rescaler(self, block, scales);
    finish_integer_row(self, &rescaler, block, 0, sums);
  }
}
