#include "microkernel.h"

#include "packed.h"

enum { UNROLL = 8, MAX_TILE_VECTORS = 4 * SPAN_VECTORS };

typedef Floats Sums[TILE_ROWS][MAX_TILE_VECTORS];

// What an element of A and B is.
typedef enum { FLOAT, PAIR_OF_CODES, FOUR_BYTES } Element;

// `is_x_kept` says that `x` is needed again and `weight` is not, which spares x86 a copy.
INLINE Floats add_product(Floats x, Floats weight, Floats sum, Element element, bool is_x_kept) {
  if (element == FLOAT)
    return is_x_kept ? multiply_add(weight, x, sum) : multiply_add(x, weight, sum);
  Ints a = BIT_CAST(Ints, x), b = BIT_CAST(Ints, weight), total = BIT_CAST(Ints, sum);
#ifdef __wasm_relaxed_simd__
  if (element == FOUR_BYTES) return BIT_CAST(Floats, add_dot_sevens(total, a, b));
#endif
  return BIT_CAST(Floats, total + (is_x_kept ? dot_pairs(b, a) : dot_pairs(a, b)));
}

// Adds `steps` steps of the inner dimension, and moves `a` and `b` past them. Cranelift keeps this
// exact order of operations in registers; read its output again after any change.
INLINE void accumulate(Sums sums, const float **a, const float **b, u32 rows, u32 spans, u32 steps,
                       Element element) {
  u32 vectors = spans * SPAN_VECTORS;
  UNROLLED
  for (u32 step = 0; step < steps; step++) {
    Floats weights[MAX_TILE_VECTORS];
    UNROLLED
    for (u32 row = 0; row < rows; row++) {
      Floats x = load_copies(a[row] + step);
      UNROLLED
      for (u32 v = 0; v < vectors; v++) {
        const float *panel_row = b[v / SPAN_VECTORS] + step * PANEL_WIDTH;
        if (row == 0) weights[v] = now(load(panel_row + v % SPAN_VECTORS * LANES));
        bool is_x_kept = row == rows - 1 && v + 1 < vectors;
        sums[row][v] = now(add_product(x, weights[v], sums[row][v], element, is_x_kept));
      }
    }
  }
  for (u32 row = 0; row < rows; row++) a[row] += steps;
  for (u32 span = 0; span < spans; span++) b[span] += steps * PANEL_WIDTH;
}

INLINE void store_tile(const Strip *strip, Sums sums, u32 column, u32 rows, u32 vectors,
                       bool has_residual) {
  const float *bias = strip->bias + column, *residual = strip->residual;
  Floats scale = strip->scale;
  UNROLLED
  for (u32 v = 0; v < vectors; v++) {
    Floats offset = load(bias + v * LANES);
    UNROLLED
    for (u32 row = 0; row < rows; row++)
      sums[row][v] = now(multiply_add(sums[row][v], scale, offset));
  }
  Floats low = strip->low, high = strip->high;
  float *output = strip->output + column;
  i32 output_stride = strip->output_stride, residual_stride = strip->residual_stride;
  UNROLLED
  for (i32 row = 0; row < (i32)rows; row++) {
    UNROLLED
    for (u32 v = 0; v < vectors; v++) {
      Floats x = sums[row][v];
      if (has_residual) x += load(residual + column + row * residual_stride + v * LANES);
      store(output + row * output_stride + v * LANES, clamp(x, low, high));
    }
  }
}

INLINE void store_integer_tile(const Strip *strip, Sums sums, u32 column, u32 rows,
                               bool has_residual) {
  const float *residual = strip->residual + column;
  float *output = strip->output + column;
  i32 output_stride = strip->output_stride, residual_stride = strip->residual_stride;
  UNROLLED
  for (u32 row = 0; row < rows; row++, output += output_stride, residual += residual_stride) {
    UNROLLED
    for (u32 v = 0; v < SPAN_VECTORS; v++) {
      Ints x = BIT_CAST(Ints, sums[row][v]);
      store_ints(output + v * LANES, has_residual ? x + load_ints(residual + v * LANES) : x);
    }
  }
}

INLINE const float *find_span(const Strip *strip, u32 column) {
  u32 within = SPAN_WIDTH < PANEL_WIDTH ? column % PANEL_WIDTH : 0;
  return strip->panels.first + column / PANEL_WIDTH * strip->panels.stride + within;
}

// Computes tiles of `rows` by `spans` from `column`, while they fit before `end`.
INLINE u32 multiply_tiles(const Strip *strip, u32 column, u32 end, u32 rows, u32 spans,
                          Element element) {
  ROLLED
  for (; column + spans * SPAN_WIDTH <= end; column += spans * SPAN_WIDTH) {
    Sums sums = {};
    ROLLED
    for (const Segment *segment = strip->segments; segment < strip->segments_end; segment++) {
      const float *a[TILE_ROWS], *b[MAX_TILE_VECTORS / SPAN_VECTORS];
      for (u32 row = 0; row < rows; row++) a[row] = segment->rows[row];
      for (u32 span = 0; span < spans; span++) {
        b[span] = find_span(strip, column + span * SPAN_WIDTH) + segment->start * PANEL_WIDTH;
      }
      const float *unrolled_end = b[0] + segment->depth / UNROLL * UNROLL * PANEL_WIDTH;
      ROLLED
      while (b[0] != unrolled_end) accumulate(sums, a, b, rows, spans, UNROLL, element);
      ROLLED
      for (u32 left = segment->depth % UNROLL; left; left--)
        accumulate(sums, a, b, rows, spans, 1, element);
    }
    if (element != FLOAT && strip->residual) {
      store_integer_tile(strip, sums, column, rows, true);
    } else if (element != FLOAT) {
      store_integer_tile(strip, sums, column, rows, false);
    } else if (strip->residual) {
      store_tile(strip, sums, column, rows, spans * SPAN_VECTORS, true);
    } else {
      store_tile(strip, sums, column, rows, spans * SPAN_VECTORS, false);
    }
  }
  return column;
}

// Fewer rows take more spans at a time, to keep enough independent sums in flight.
#define MULTIPLY_ROWS(rows, spans)                                              \
  static void multiply_##rows##_rows(const Strip *strip, u32 columns) {         \
    u32 done = multiply_tiles(strip, 0, columns, rows, spans, FLOAT);           \
    if (spans > 1) multiply_tiles(strip, done, columns, rows, 1, FLOAT);        \
  }                                                                             \
  static void multiply_##rows##_integer_rows(const Strip *strip, u32 columns) { \
    multiply_tiles(strip, 0, columns, rows, 1, PAIR_OF_CODES);                  \
  }

MULTIPLY_ROWS(1, 4)
MULTIPLY_ROWS(2, 2)
MULTIPLY_ROWS(3, 1)
MULTIPLY_ROWS(4, 1)
MULTIPLY_ROWS(5, 1)

static void (*const multiply_rows[TILE_ROWS])(const Strip *, u32) = {
    multiply_1_rows, multiply_2_rows, multiply_3_rows, multiply_4_rows, multiply_5_rows};

static void (*const multiply_integer_rows[TILE_ROWS])(const Strip *, u32) = {
    multiply_1_integer_rows, multiply_2_integer_rows, multiply_3_integer_rows,
    multiply_4_integer_rows, multiply_5_integer_rows};

// The last panel may hang over the edge of the output, so it goes by way of a whole tile.
static void multiply_edge(const Strip *strip, u32 rows, u32 column, u32 width) {
  float tile[TILE_ROWS][PANEL_WIDTH];
  Strip edge = *strip;
  edge.panels.first = find_span(strip, column);
  edge.output = tile[0];
  edge.output_stride = PANEL_WIDTH;
  edge.bias += column;
  if (edge.residual) edge.residual += column;
  multiply_rows[rows - 1](&edge, PANEL_WIDTH);
  for (i32 row = 0; row < (i32)rows; row++) {
    float *to = strip->output + row * strip->output_stride + column;
    ROLLED
    for (u32 i = 0; i < width; i += LANES) store_first(to + i, load(tile[row] + i), width - i);
  }
}

void multiply_strip(const Strip *strip, u32 rows, u32 columns) {
  u32 overhang = columns % PANEL_WIDTH;
  multiply_rows[rows - 1](strip, columns - overhang);
  if (overhang) multiply_edge(strip, rows, columns - overhang, overhang);
}

void multiply_integer_strip(const Strip *strip, u32 rows, u32 columns) {
  multiply_integer_rows[rows - 1](strip, divide_up(columns, SPAN_WIDTH) * SPAN_WIDTH);
}

#ifdef __wasm_relaxed_simd__
#define MULTIPLY_BYTE_ROWS(rows)                                             \
  static void multiply_##rows##_byte_rows(const Strip *strip, u32 columns) { \
    multiply_tiles(strip, 0, columns, rows, 1, FOUR_BYTES);                  \
  }

MULTIPLY_BYTE_ROWS(1)
MULTIPLY_BYTE_ROWS(2)
MULTIPLY_BYTE_ROWS(3)
MULTIPLY_BYTE_ROWS(4)
MULTIPLY_BYTE_ROWS(5)

static void (*const multiply_byte_rows[TILE_ROWS])(const Strip *, u32) = {
    multiply_1_byte_rows, multiply_2_byte_rows, multiply_3_byte_rows, multiply_4_byte_rows,
    multiply_5_byte_rows};

void multiply_byte_strip(const Strip *strip, u32 rows, u32 columns) {
  multiply_byte_rows[rows - 1](strip, divide_up(columns, SPAN_WIDTH) * SPAN_WIDTH);
}
#endif
