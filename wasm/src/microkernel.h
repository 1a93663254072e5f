// The inner loop of matrix products and convolutions: a few rows of A times panels of B.
//
// A is read where it lies, one element at a time. B is packed as `[panel][depth][PANEL_WIDTH]`.
#pragma once

#include "epilogue.h"

// Ten sums, two vectors of B, an element of A and a copy of it fit the 16 registers of x86-64.
enum { TILE_ROWS = 5, SPAN_VECTORS = 2, SPAN_WIDTH = SPAN_VECTORS * LANES };

// A span of columns is a whole panel with SIMD. Panels are as wide without, so one plan serves all.
enum { PANEL_WIDTH = 8 };

// A stretch of the inner dimension along which each row of A is dense.
typedef struct {
  const float *rows[TILE_ROWS];
  u32 start, depth;
} Segment;

typedef struct {
  const float *first;
  u32 stride;
} Panels;

// A few rows of `clamp(sum * scale + bias + residual)`. Strides count elements.
typedef struct {
  const Segment *segments, *segments_end;
  Panels panels;
  float *output;
  const float *bias, *residual;  // the residual may be null, or the output
  i32 output_stride, residual_stride;
  float scale, low, high;
} Strip;

void multiply_strip(const Strip *strip, u32 rows, u32 columns);

// Here each element of A and B is a pair of 16-bit integers, and the result is the int32
// `sum + residual`. The output has room for whole panels.
void multiply_integer_strip(const Strip *strip, u32 rows, u32 columns);

// The same for four signed bytes of A and four of B, from 0 to 127. It needs relaxed SIMD.
void multiply_byte_strip(const Strip *strip, u32 rows, u32 columns);
